# Makes assayer.conf(5) from docs/configuration.md. A table's row becomes an item of a list, which
# reads better in a terminal.
function roff(text,    bold) {
    while (match(text, /\[[^][]*\]\([^)]*\)/))
        text = substr(text, 1, RSTART - 1) substr(text, RSTART + 1, index(substr(text, RSTART), "](") - 2) \
            substr(text, RSTART + RLENGTH)
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/\*\*/, "", text)
    while (sub(/`/, bold ? "\\fR" : "\\fB", text))
        bold = !bold
    return "\\&" text
}

BEGIN {
    FS = " *[|] *"
    print ".TH assayer.conf 5 \"\" \"Assayer " release "\"\n.nh\n.ad l\n.SH NAME"
    print "assayer.conf \\- Assayer's policy, and the configuration of its daemons"
}
/^# / { print ".SH DESCRIPTION"; next }
/^## / { print ".SH " toupper(substr($0, 4)); next }
/^$/ { rows = 0; is_new = 1; next }
/^[|]/ {
    is_new = 0
    if (++rows == 1)
        split($0, headings)
    if (rows <= 2)
        next
    first = headings[2] == "Section" ? 3 : 2
    if (first == 3 && $2 != "")
        print ".SS " roff($2)
    print $first != "" ? ".TP\n" roff($first) : ".PP"
    text = ""
    for (i = first + 1; i < NF; i++)
        if ($i != "")
            text = text (text != "" ? "; " : "") (headings[i] != "" ? tolower(headings[i]) ": " : "") $i
    print roff(text)
    next
}
{ print (is_new ? ".PP\n" : "") roff($0); is_new = 0 }
END { print ".SH SEE ALSO\nassayer(1)" }
