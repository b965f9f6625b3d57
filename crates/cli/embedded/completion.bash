_rankwire_mpiexec() {
    local -A counts=(@COUNTS@)
    local word option owed=0 has_program='' offer=(-c) current=${COMP_WORDS[COMP_CWORD]}
    # bash splits a,b:4 and NAME=VALUE into further words, so go by the spaces.
    local line=${COMP_LINE:0:COMP_POINT} words
    read -ra words <<<"${line% *}"
    for word in "${words[@]:1}"; do
        if [[ $word == : ]]; then
            has_program=''
        elif ((owed > 0)); then
            [[ $option == -*env && $word == *=* ]] && owed=0 || owed=$((owed - 1))
        elif [[ $word == -* && ! $has_program ]]; then
            option=${word/#--/-}
            owed=${counts[$option]:-0}
        else
            has_program=yes
        fi
    done
    if ((owed > 0)); then
        case $option in
@OFFERS@
        esac
    elif [[ $has_program ]]; then
        offer=(-f)
    elif [[ $current == -* ]]; then
        offer=(-W "${!counts[*]}")
        [[ $current != --* ]] || offer+=(-P -) current=${current#-}
    fi
    mapfile -t COMPREPLY < <(compgen "${offer[@]}" -- "$current")
}
complete -o filenames -F _rankwire_mpiexec @NAME@
