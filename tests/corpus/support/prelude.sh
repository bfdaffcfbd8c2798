# shellcheck shell=sh
# Every script of the corpus starts with this file, which is /etc/prelude.sh in the images.

# A runtime reads the two streams apart, so their lines would have no fixed order in the log.
exec 2>&1

# Runs each argument as a command, and prints it with `ok`, or else with the last part of its complaint or `no`.
try() {
    for command in "$@"; do
        if said=$(eval "$command" 2>&1); then said=ok; fi
        said=${said##*: }
        echo "$command: ${said:-no}"
    done
}

# Waits until a command succeeds.
await() {
    until eval "$1" >/dev/null 2>&1; do sleep 0.5; done
}

# Prints `idle`, and runs until SIGTERM. It then runs the argument, if there is one, and exits with 0.
idle() {
    # shellcheck disable=SC2064
    trap "${1:-:}; exit 0" TERM
    echo idle
    hang
}

# Runs for ever, in a way that lets traps run.
hang() {
    while :; do
        sleep 9999 &
        wait
    done
}

# Prints how often it has been called with this name in this pod.
count() {
    echo >>"/shared/$1.count"
    wc -l <"/shared/$1.count"
}

# Prints each variable that is named.
show() {
    for name in "$@"; do eval "echo \"$name=\${$name-(unset)}\""; done
}

# Prints each file's mode and content.
files() {
    for file in "$@"; do echo "$file $(stat -L -c %a "$file") [$(cat "$file" 2>&1)]"; done
}

# Makes /cgi-bin/NAME answer with what a script prints after its header.
page() {
    mkdir -p /tmp/www/cgi-bin
    printf '#!/bin/sh\n. /etc/prelude.sh\n%s\n' "$2" >"/tmp/www/cgi-bin/$1"
    chmod +x "/tmp/www/cgi-bin/$1"
}

# Prints the header of a page: the status, and optionally one more line.
answer() {
    printf 'Status: %s\r\n' "$1"
    [ -z "$2" ] || printf '%s\r\n' "$2"
    printf '\r\n'
}

# Serves the pages on port 8080, in the background. `/` says hello.
serve() {
    mkdir -p /tmp/www
    echo hello >/tmp/www/index.html
    httpd -p 8080 -h /tmp/www
}

listening() {
    netstat -ltn | grep -q :8080
}

# Prints the records of a type that a full name has, sorted.
lookup() {
    echo "$1 $2:"
    nslookup "-type=$1" "$2" 2>&1 | tail -n +3 | grep -v -e '^$' -e '^Non-auth' -e '^Name:' | tr '\t' ' ' | sort
}

resolves() {
    lookup a "$1" | grep -q '^Address'
}

# Prints the name in an address's PTR record.
name_of() {
    lookup ptr "$(echo "$1" | awk -F . '{print $4 "." $3 "." $2 "." $1}').in-addr.arpa." | sed -n 's/.*name = //p'
}
