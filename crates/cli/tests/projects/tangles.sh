#!/bin/sh
# `before` makes files, and `after` changes them in roundabout ways. None of it may happen twice.
set -e
if [ "$1" = before ]; then
    seq 300000 >edited; echo 1 >emptied; echo 1 >new; echo 2 >old
    mkdir tasks; touch tasks/1 tasks/2 tasks/3
    for name in rewritten unlinked moved both mixed lost; do seq 300000 >$name; ln $name $name.twin; done
    echo 0 >appended; seq 300000 >overwritten; echo 0 >private; mkdir closed; mkfifo -m 640 old-pipe
    exit
fi
bump() { digit=$(head -c 1 "$1"); printf %s $((digit + 1)) | dd of="$1" conv=notrunc status=none; }
mv edited away; bump away; mv away edited
mv emptied away; count=$(cat away); echo $((count + 1)) >away; mv away emptied
sum=$(($(cat new) + $(cat old))); mv old away; mv new old; echo $sum >away; mv away new
ls tasks >>seen; rm tasks/1 tasks/2
bump rewritten
rm unlinked; echo more >>unlinked.twin; ln unlinked.twin unlinked
mv moved away; bump away; mv away moved.2
bump both; bump both.twin
echo more >>mixed; bump mixed.twin
bump lost; rm lost
ln appended other; echo more >>other; rm other
ln overwritten other; bump other; rm other
stat -c %a private closed old-pipe >>seen; chmod 600 private; chmod 500 closed
mkfifo new-pipe; rm old-pipe
