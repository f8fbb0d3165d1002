#!/bin/sh
. ./calendar.sh

status=0

check() {
	got=$(days_in_february "$1")
	if [ "$got" = "$2" ]; then
		echo "ok    February $1 has $2 days"
	else
		echo "FAIL  February $1 has $2 days, but days_in_february says $got"
		status=1
	fi
}

check 2023 28
check 2024 29
check 1900 28
check 2000 29

exit $status
