# Completes nnkiln's commands, options and choices from its own help, and anything else as a file.
_nnkiln() {
    local command=${COMP_WORDS[1]} words=
    if ((COMP_CWORD == 1)); then
        words=$("$1" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
    elif [[ $2 == -* ]]; then
        words=$("$1" "$command" --help 2>/dev/null | sed -nE 's/^  (--[a-z-]+) .*/\1/p')
    elif [[ $3 =~ ^--[a-z-]+$ ]]; then
        words=$("$1" "$command" --help 2>/dev/null | sed -nE "s/^  $3 ([a-z0-9|-]+)( .*)?\$/\1/p" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _nnkiln nnkiln
