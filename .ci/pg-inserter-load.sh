# shellcheck shell=bash disable=SC2154
# Sourced by .ci/pg-inserter: feeds three tables through a crash, a bad row and a locked table. Then
# compares the verdicts with what was sent and what is stored.

# The last name works only as a quoted identifier.
readonly -a tables=(orders events 'Odd "name"; --')
readonly bad_row=$'bad\t'

for table in "${tables[@]}"; do
    sql --set "table=$table" <<<"CREATE TABLE :\"table\" (id text PRIMARY KEY, value text CHECK (value <> ''))"
done

# Prints rows until told to stop. The first goes twice, as it would after a commit whose answer was lost.
feed() {
    local -i id
    printf '0\tagain\n0\tagain\n'
    for ((id = 1; ; id++)); do
        [[ -e $scratch/stop ]] && return
        if [[ $1 == orders && -e $scratch/bad ]]; then
            rm "$scratch/bad"
            echo "$bad_row"
        fi
        printf '%d\t%s\n' "$id" "row $id'); -- {\"NULL\", \\é}"
    done
}

exported() { grep -cF "Exported"$'\t'"$1"$'\t' "$verdicts" || true; }
has_exported() { (($(exported "$1") >= $2)); }
await_progress() {
    local table
    for table; do
        await "more rows of $table" has_exported "$table" $(($(exported "$table") + 1000))
    done
}

arguments=()
for i in "${!tables[@]}"; do
    mkfifo "$scratch/input$i"
    feed "${tables[i]}" | tee "$scratch/sent$i" >"$scratch/input$i" &
    arguments+=("${tables[i]}" "$scratch/input$i")
done
: >"$verdicts" 2>"$errors"
"${pg_inserter[@]}" "$connection" "${arguments[@]}" >"$verdicts" 2>"$errors" &
inserter=$!
await_progress "${tables[@]}"

# An immediate stop is a crash: only what was really committed survives it.
show pg_ctl restart --mode immediate
await "a retry after the crash" grep -q ^retrying "$errors"
await_progress "${tables[@]}"

echo "sending a bad row"
touch "$scratch/bad"
await "the bad row's verdict" grep -q $'\torders\tbad\t' "$verdicts"

echo "locking events"
mkfifo "$scratch/locker"
sql <"$scratch/locker" >"$scratch/locked" &
exec 3>"$scratch/locker"
echo "BEGIN; LOCK events; SELECT count(*) FROM events;" >&3
await "the lock" test -s "$scratch/locked"
await "a lock timeout" grep -q '^retrying: 55P03' "$errors"
await_progress orders "${tables[2]}"
# The repeated row has two verdicts.
(($(exported events) <= $(<"$scratch/locked") + 1)) || die "a row was exported to a locked table"
exec 3>&-
await_progress "${tables[@]}"

touch "$scratch/stop"
status=0
wait "$inserter" || status=$?
((status == 1)) || die "pg-inserter must exit with 1 after a bad row, not $status"

same "the bad row must be rejected, and every other exported" \
    <(printf 'Rejected\torders\t%s\n' "$bad_row") <(grep -v ^Exported "$verdicts")
! grep '^retrying: 23' "$errors" || die "a violated constraint was retried, not split"
for i in "${!tables[@]}"; do
    table="${tables[i]}"
    grep -F $'\t'"$table"$'\t' "$verdicts" >"$scratch/own"
    same "each row of $table must have one verdict" "$scratch/sent$i" <(cut -f 3- "$scratch/own")
    same "$table must hold exactly its exported rows" \
        <(grep ^Exported "$scratch/own" | cut -f 3- | sort -u) \
        <(sql --set "table=$table" <<<'SELECT id, value FROM :"table"')
    read -r rows commits < <(sql --set "table=$table" <<<'SELECT count(*), count(DISTINCT xmin::text) FROM :"table"')
    echo "$table: $rows rows in $commits commits"
    ((commits < rows)) || die "no rows of $table shared a commit"
done
