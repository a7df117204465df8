# Bash completion for ibboot, mkibboot and ibboot-swarm. It reads the program's own help.

_ibboot() {
	local word=$2 previous=$3 command=("${1/#\~/$HOME}") help value
	COMPREPLY=()
	if [[ ${1##*/} == ibboot ]]; then
		local commands
		commands=$("${command[@]}" -help 2>&1 | awk '/^  ibboot [a-z]/ { print $2 }' | sort -u)
		if ((COMP_CWORD == 1)); then
			mapfile -t COMPREPLY < <(compgen -W "$commands -help -version" -- "$word")
			return
		fi
		grep -qxF -e "${COMP_WORDS[1]}" <<<"$commands" || return
		command+=("${COMP_WORDS[1]}")
	elif [[ ${1##*/} == ibboot-swarm ]] && ((COMP_CWORD == 1)); then
		mapfile -t COMPREPLY < <(compgen -W "serve status version -help" -- "$word")
		return
	elif [[ ${1##*/} == ibboot-swarm ]]; then
		command+=("${COMP_WORDS[1]}")
	fi
	help=$("${command[@]}" -help 2>&1)

	# Bash splits -option=value into three words.
	[[ $word == = ]] && word=
	[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
	value=$(option=${previous/#--/-} awk '/^  -/ && $1 == ENVIRON["option"] { print $2 }' <<<"$help")
	case $value in
	*\|*) mapfile -t COMPREPLY < <(compgen -W "${value//|/ }" -- "$word") ;;
	DIR | FOLDER) compopt -o dirnames ;;
	FILE | SOURCE*) compopt -o default ;;
	?*) ;;
	*)
		if [[ -z $word && $help == *'URL|FILE'* || -z $word && $help == *DIR...* || $word == [^-]* ]]; then
			compopt -o default
		else
			mapfile -t COMPREPLY < <(compgen -W "$(awk '/^  -/ { print $1 }' <<<"$help")" -- "${word/#--/-}")
		fi
		;;
	esac
}

complete -F _ibboot ibboot mkibboot ibboot-swarm
