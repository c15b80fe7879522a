# shellcheck shell=bash
# Completes boardtap's command lines in bash. It asks the program, so it knows every option.

_boardtap_boards() { "$1" board list 2>/dev/null | cut -d' ' -f1; }

# The first words of the indented lines under a heading of a --help.
_boardtap_listed() { sed -n "/^$1/,/^\$/ s/^  \([a-z][^ ]*\).*/\1/p"; }

# usage: _boardtap_words PROGRAM WORD SUBCOMMAND [EARLIER_WORD...]
_boardtap_words() {
  local program=$1 word=$2 subcommand=$3 previous=${*: -1} command=("$1" "$3")
  [[ $subcommand == build && ${4-} =~ ^(record|profile)$ ]] && command+=("$4")
  case $subcommand:$previous in
    *:-t | *:--target | *:--remote)
      _boardtap_boards "$program" | sed 's/^/qemu:/'
      echo local serial: exec:
      ;;
    *:-a) echo arm arm64 ;;
    *:--engine) echo kernel split capture ;;
    export:-f | export:--format) "$program" export --help | _boardtap_listed Formats ;;
    report:-s | report:--summary) "$program" report --help | _boardtap_listed Summaries ;;
    board:board) echo start stop shell list ;;
    board:start | board:stop | board:shell | board:list) _boardtap_boards "$program" ;;
    *)
      if [[ $word == -* ]]; then
        "${command[@]}" --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\).*/\1/p' | tr , ' '
      elif [[ $subcommand =~ ^(run|build|tools)$ && $previous != -* ]]; then
        "$program" tools | cut -d' ' -f1
        [[ $previous != build ]] || echo record profile
        [[ $subcommand == tools ]] || compgen -f -- "$word"
      fi
      ;;
  esac
}

_boardtap() {
  # The line is split here, since bash would split a target at its colon.
  local line=${COMP_LINE:0:COMP_POINT} words word choices choice
  read -ra words <<<"$line"
  [[ $line == *' ' ]] && words+=('')
  word=${words[-1]}
  unset 'words[-1]'
  local program=${words[0]/#\~/$HOME}
  if ((${#words[@]} == 1)); then
    choices=$("$program" --help | _boardtap_listed Subcommands)
  else
    choices=$(_boardtap_words "$program" "$word" "${words[@]:1}")
  fi
  COMPREPLY=()
  while read -r choice; do
    [[ -e $choice ]] || read -ra words <<<"$choice"
    [[ ! -e $choice ]] || words=("$choice")
    for choice in "${words[@]}"; do
      [[ $choice != "$word"* ]] || COMPREPLY+=("${choice#"${word%"${word##*:}"}"}")
    done
  done <<<"$choices"
}

complete -o default -o filenames -F _boardtap boardtap
