# shellcheck shell=bash
# Each program completes its own words. Where it offers none, bash offers files.
_assayer() {
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f 1)
}
complete -o default -F _assayer assayer assayer-{agent,ca,doctor,filter,gen,inspect,milter,profile,receiver,relay,sendmail,strip,verifier}
