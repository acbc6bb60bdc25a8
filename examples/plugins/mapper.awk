{ for (i = 1; i <= NF; i++) print $i "\t1"; words += NF }
END { print "reporter:counter:Words,seen," words > "/dev/stderr" }
