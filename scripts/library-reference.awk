# One page of the library reference: "functions", with globals and macros, or "probes".
#
# A file's first comment is its section: a sentence for the heading, and the rest for the text.
# Any other comment at the margin describes the definitions below it, as far as a blank line.

BEGIN {
  print page == "probes" ? "# Probe aliases" : "# Functions, globals and macros"
  print "\n`scripts/library-reference.sh` generates this page from the comments in [`library/`](../../../library)."
  print "[The library](../library.md) explains how to use it."
}

function escaped(text) {
  gsub(/[*_<|]/, "\\\\&", text)
  return text
}

function start_section(    end) {
  end = match(title, /\.( |$)/) ? RSTART : length(title) + 1
  print "\n## " escaped(substr(title, 1, end - 1))
  if (substr(title, end + 2) != "") print "\n" escaped(substr(title, end + 2))
  print "\n| Name | Description |\n|---|---|"
  has_section = 1
}

function end_row() {
  if (names != "") {
    if (!has_section) start_section()
    print "| " names " | " escaped(comment) " |"
  }
  names = comment = ""
  has_definition = 0
}

function add(name, shown) {
  if (name ~ /(^|\.)_/) return
  if (comment == "" || title == "") {
    print FILENAME ":" FNR ": " name (title == "" ? " is in a file with no heading" : " has no comment") >"/dev/stderr"
    failed = 1
  }
  names = names (names == "" ? "" : "<br>") "`" shown "`"
}

# Types are shown only where they are not long.
function add_function(line,    name, result, parameters) {
  sub(/^function /, "", line)
  name = parameters = line
  sub(/[:(].*/, "", name)
  result = line ~ /^[^(]*:string/ ? ":string" : ""
  sub(/^[^(]*\(/, "", parameters)
  sub(/\).*/, "", parameters)
  gsub(/:long/, "", parameters)
  add(name, name result "(" parameters ")")
}

function add_each(list,    count, parts, i) {
  count = split(list, parts, ",")
  for (i = 1; i <= count; i++) {
    gsub(/^ +| *([=%[].*)?$/, "", parts[i])
    if (parts[i] != "") add(parts[i], parts[i])
  }
}

FNR == 1 {
  end_row()
  title = ""
  has_section = 0
  in_title = 1
}

/^\/\// {
  text = substr($0, 4)
  if (in_title) {
    title = title (title == "" ? "" : " ") text
  } else {
    if (has_definition) end_row()
    comment = comment (comment == "" ? "" : " ") text
  }
  next
}

{ in_title = 0 }
/^$/ { end_row() }
/^(function|global|probe|private|@define) / { has_definition = 1 }

page == "functions" && /^function / { add_function($0) }
page == "functions" && /^global / { add_each(substr($0, 8)) }

# Only the macros of a .stpm file reach other files.
page == "functions" && FILENAME ~ /\.stpm$/ && /^@define / {
  macro = substr($0, 9)
  sub(/ *%\(.*/, "", macro)
  add(macro, "@" macro)
}

page == "probes" && /^probe [^"{(]*=/ {
  aliases = substr($0, 7)
  sub(/ *\+?=.*/, "", aliases)
  add_each(aliases)
}

END {
  end_row()
  exit failed
}
