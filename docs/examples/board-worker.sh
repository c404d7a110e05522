#!/bin/sh
# A board worker: it counts the words in each card, until the board has nothing for it.
# The daemon starts it with -drain. It needs no token and no address.

while :; do
	card=$(belfry card claim --json)
	case $? in
	0) ;;
	3) exit 0 ;; # The board is empty.
	*) exit 1 ;;
	esac

	echo "working on $card"
	if words=$(printf '%s' "$card" | wc -w); then
		belfry card done --message "counted" --output "{\"words\": $words}" || exit
	else
		belfry card fail --message "could not count" || exit
	fi
done
