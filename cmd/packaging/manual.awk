# Finishes a manual page. The line
#	.\" options PROGRAM [COMMAND]
# becomes the options in that command's help, so the two cannot drift apart.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return text
}

$1 == ".\\\"" && $2 == "options" {
	help = "build/" $3 " " $4 " -help"
	found = 0
	while ((help | getline) > 0) {
		if (/^  -/) {
			print ".TP\n\\fB" roff($1) "\\fR" ($2 == "" ? "" : " \\fI" roff($2) "\\fR")
			found++
		} else if (found && sub(/^ +\t/, "")) {
			print "\\&" roff($0)
		}
	}
	if (close(help) != 0 || !found) {
		print FILENAME ": " help " lists no options" >"/dev/stderr"
		exit 1
	}
	next
}

{ print }
