# Types each argument at a real zsh, with a tab after it, and prints the line that results.
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'bindkey -e; fpath+=($TREE/share/zsh/site-functions); autoload compinit; compinit -Du; print $((6 * 7))ready'
zpty -r shell answer '*42ready*'
for line; do
    zpty -w shell "$line"$'\t\C-aprint -r -- $((6 * 7))\C-e $((6 * 7))'
    zpty -r shell answer '*42* 42*'
    print -r -- ${${answer% 42*}##*42}
done
zpty -d shell
