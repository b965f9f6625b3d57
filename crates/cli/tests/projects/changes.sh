#!/bin/sh
# A rank that changes files in all the usual ways, before and after its MPI program, which is its arguments.
set -e
exec 3>>"kept-open.$PMI_RANK" 4>>shared
mkdir -p "own.$PMI_RANK/old" "own.$PMI_RANK/staged"
own() { (cd "own.$PMI_RANK" && eval "$1"); }
step() {
    echo "$1" >&3
    echo "$1" >>/dev/fd/3
    echo same >&4
    echo same >>shared-reopened
    own "echo $1 >>reopened; echo $1 | tee -a by-stdio >/dev/null"
    own "python3 -c 'open(\"by-python\", \"a\").write(\"$1\")'"
}
own 'echo 1 >counter; echo abc >in-place; echo first >edited; echo 7 >scratch; echo old >old/file
    echo staged >staged/file; : >marker; ln -s counter link; echo log >log; echo older >log.1'
exec 5<"own.$PMI_RANK/scratch" 6<>"own.$PMI_RANK/in-place" 7>>"own.$PMI_RANK/log"
step before
"$@"
step after
# shellcheck disable=SC2016
own 'count=$(cat counter); echo $((count + 1)) >counter; sed -i s/first/first,second/ edited
    cat in-place >>seen; printf X >&6; cat - scratch <&5 >>seen; rm scratch marker; rm -r old; mv staged final
    mkdir new; echo made >>new/file; readlink link >>seen; ln -sf edited link
    echo more >&7; mv log.1 log.2; mv log log.1; echo fresh >>log'
[ "$PMI_RANK" != 0 ] || echo all | tee -a shared-new >/dev/null
echo "changed $PMI_RANK"
while [ -e ../hold ]; do sleep 0.02; done
