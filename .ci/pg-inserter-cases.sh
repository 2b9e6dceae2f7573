# shellcheck shell=bash disable=SC2154
# Sourced by .ci/pg-inserter: one short run for each kind of line, row and error.

readonly input="$scratch/input"

# create TABLE [MORE COLUMNS]
create() { sql <<<"CREATE TABLE $1 (id text PRIMARY KEY, value text ${2:-})"; }
# holds TABLE ROWS, each as `id=value` and in order
holds() {
    local -r stored="$(sql <<<"SELECT string_agg(id || '=' || value, ' ' ORDER BY id) FROM $1")"
    [[ $stored == "$2" ]] || die "$1 must hold '$2', not '$stored'"
}
# start TABLE [CONNECTION [FILE]]
start() {
    # Here too, or `await` could read the last run's output.
    : >"$verdicts" 2>"$errors"
    "${pg_inserter[@]}" "${2:-$connection}" "$1" "${3:-$input}" >"$verdicts" 2>"$errors" &
    inserter=$!
}
# ends STATUS [MESSAGE]
ends() {
    local -i status=0
    wait "$inserter" || status=$?
    ((status == $1)) || die "pg-inserter must exit with $1, not $status"
    [[ -z ${2:-} ]] || grep -qF "$2" "$errors" || die "no message says '$2'"
    ! grep -q S3cret "$verdicts" "$errors" || die "the password was printed"
}
# judged EXPORTED REJECTED_LINE...
judged() {
    same "$1 lines must be exported, and $(($# - 1)) rejected" <(cut -f 1 "$verdicts") \
        <(seq "$1" | sed 's/.*/Exported/' && seq $(($# - 1)) | sed 's/.*/Rejected/')
    same "the rejected lines must be named" <(sed -n "s|^$input:\([0-9]*\): Rejected: .*|\1|p" "$errors") \
        <(printf '%s\n' "${@:2}" | grep .)
}

# This one has to outlast the timeout, so the others run meanwhile.
create unanswered
printf '1\ta\n' >"$scratch/unanswered"
"${pg_inserter[@]}" "$connection options='-c synchronous_commit=on'" unanswered "$scratch/unanswered" \
    >"$scratch/unanswered.log" 2>&1 &
readonly unanswered=$!

echo "line endings, marks and blank lines"
create clean
printf '\xef\xbb\xbf1\ta\r\n\r\n\n \t\n\xef\xbb\xbf2\t\xc3\xa9\n3\t c' >"$input"
start clean && ends 0 && judged 3
holds clean '1=a 2=é 3= c'

echo "more bad lines than callers"
create lines
for id in {1..10}; do
    printf '\n1\t\xe9\n1\ta\0\nno tab\n1\ta\tb\n1\ta\rb\n\ta\n"1"\t"a"\n%d\tgood\n' "$id"
done >"$input"
mapfile -t bad < <(seq 90 | awk '$1 % 9 > 1')
start lines && ends 1 && judged 10 "${bad[@]}"
holds lines "$(seq 10 | sort | sed 's/$/=good/' | paste -sd ' ')"

echo "repeated ids, in one batch and against the table"
create repeats
sql <<<"INSERT INTO repeats VALUES ('old', 'a'), ('null', NULL)"
{
    printf 'old\ta\nold\tb\nnull\t\n'
    for id in {10..59}; do printf '%d\tz\n%d\ta\n%d\tz\n' "$id" "$id" "$id"; done
} >"$input"
for _ in first again; do
    start repeats && ends 1 "another value" && judged 101 2 3 {5..152..3}
    holds repeats "$(echo {10..59}=z) old=a"
done

echo "rows that the server refuses"
create parents
create picky "CHECK (value <> '') REFERENCES parents DEFERRABLE INITIALLY DEFERRED"
sql <<'SQL'
INSERT INTO parents VALUES ('a'), ('b'), ('');
CREATE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF NEW.id = 'raise' THEN RAISE 'no'; END IF;
    IF NEW.id = 'custom' THEN RAISE SQLSTATE 'U0001'; END IF;
    IF NEW.id = 'cast' THEN PERFORM NEW.value::int; END IF;
    IF NEW.id = 'skip' THEN RETURN NULL; END IF;
    IF NEW.id = 'flaky' AND nextval('attempts') < 4 THEN
        RAISE USING ERRCODE = (ARRAY['40001', '40P01', '53100'])[currval('attempts')];
    END IF;
    RETURN NEW;
END $$;
CREATE SEQUENCE attempts;
CREATE TRIGGER judge BEFORE INSERT ON picky FOR EACH ROW EXECUTE FUNCTION judge();
SQL
long="$(sql <<<"SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) AS n")"
{
    printf '%s\ta\n' 1 "$long" raise custom cast skip
    printf 'check\t\norphan\tz\n2\ta\n'
} >"$input"
start picky && ends 1 54000 && judged 2 {2..8}
! grep ^retrying "$errors" || die "a bad row was retried"

echo "errors that pass"
printf 'flaky\ta\n' >"$input"
start picky && ends 0 "retrying: 53100" && judged 1

echo "a locked parent row"
mkfifo "$scratch/parent"
sql <"$scratch/parent" >"$scratch/parent.log" &
exec 3>"$scratch/parent"
echo "BEGIN; SELECT id FROM parents WHERE id = 'b' FOR UPDATE;" >&3
inserter=$!
await "the lock" test -s "$scratch/parent.log"
printf '3\tb\n4\ta\n' >"$input"
start picky
await "a lock timeout" grep -q '^retrying: 55P03' "$errors"
echo "COMMIT;" >&3
exec 3>&-
ends 0 && judged 2
holds picky '1=a 2=a 3=b 4=a flaky=a'

echo "errors that never pass"
create wide ", other text NOT NULL"
sql <<<"CREATE TABLE no_index (id text, value text); CREATE TABLE no_value (id text PRIMARY KEY);
    CREATE ROLE guarded LOGIN PASSWORD 'right'"
seq -f $'%g\ta' 1000 >"$input"
guarded="host=$cluster dbname=postgres user=guarded"
while IFS='|' read -r table to cause; do
    start "$table" "$to" && ends 2 "pg-inserter: $cause"
    ! grep -v ^Abandoned "$verdicts" || die "a row was judged, though the cause was $cause"
done <<EOF
missing||42P01
no_index||42P10
no_value||42703
wide||23502
clean|$guarded password=right|42501
clean|$guarded password=S3cret|28P01
clean|$guarded|invalid configuration: password missing
clean|$connection dbname=missing|3D000
clean|$connection sslmode=require|error performing TLS handshake
clean|$connection options='-c work_mem=much'|22023
clean|$connection options='-c default_transaction_read_only=on'|25006
clean|$guarded password=two S3cret=|invalid connection string
clean|$guarded password=two S3cret=words|invalid connection string
clean|host=$cluster user= password=S3cret|invalid connection string
EOF
start user=guarded "host=$cluster" password=S3cret && ends 2 "invalid connection string"
start clean "" "$scratch" && ends 2 "$scratch:1: "

echo "a table dropped while the input stays open"
create dropped
mkfifo "$scratch/pipe"
start dropped "" "$scratch/pipe"
exec 3>"$scratch/pipe"
printf '1\ta\n' >&3
await "the first verdict" grep -q ^Exported "$verdicts"
sql <<<"DROP TABLE dropped"
printf '2\ta\n' >&3
ends 2 42P01
exec 3>&-
same "each row must have its verdict" "$verdicts" <(printf '%s\tdropped\t%d\ta\n' Exported 1 Abandoned 2)

echo "a commit whose answer never comes"
inserter=$unanswered
await "a timeout" grep -q '^retrying: the export timed out' "$scratch/unanswered.log"
# This ends the wait for the standby. The commit stands, so the retry finds its own row.
sql <<<"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'" | grep -q t ||
    die "no commit was waiting"
ends 0
grep -q ^Exported "$scratch/unanswered.log" || die "a retry of a stored row must be exported"
holds unanswered '1=a'
