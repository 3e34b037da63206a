#compdef @PROGRAM@
# Each program completes its own words. Where it offers none, zsh offers files.
local -a offers=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (( $#offers )); then
    offers=(${${${offers//:/\\:}/$'\t'/:}%:})
    _describe argument offers
else
    _files
fi
