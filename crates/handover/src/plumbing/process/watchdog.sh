# shellcheck shell=sh
# Reads lines of `add NAME` and `remove NAME`, and at the end of its input kills what is left.
#
# `group_ID` names a program by its process id. `pipe_INODE` names one that is still starting, by
# the pipe that is its standard error. The shell's variables serve as the set of names.

# A signal that stops a whole service must not end this script before the process that it watches.
trap '' HUP INT TERM

# Kills a process and its group. On Linux that includes descendants that have left the group.
kill_tree() {
    # A stopped process cannot start another child once its children have been listed.
    kill -s STOP "$1"
    # shellcheck disable=SC2013 # The file holds ids that are separated by spaces.
    for child in $(cat /proc/"$1"/task/*/children); do
        kill_tree "$child"
    done
    kill -s KILL -- "-$1"
    kill -s KILL "$1"
}

# Kills the processes whose standard error is the pipe with this inode. This works on Linux only.
kill_writers() {
    # shellcheck disable=SC2012 # These paths hold no unusual characters.
    ls -l /proc/[0-9]*/fd/2 | sed -n "s|.* /proc/\([0-9]*\)/fd/2 -> pipe:\[$1\]\$|\1|p" |
        while read -r writer; do
            kill_tree "$writer"
        done
}

while read -r action name; do
    case $action in
        add) export "$name=" ;;
        remove) unset "$name" ;;
    esac
done

set | while IFS='=' read -r name _; do
    case $name in
        group_*) kill_tree "${name#group_}" ;;
        pipe_*) kill_writers "${name#pipe_}" ;;
    esac
done
