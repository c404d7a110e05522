#!/usr/bin/env bash
# Runs a throwaway dev server with a small fleet and work to watch, until Ctrl-C.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/belfry-demo.XXXXXX")
PATH=$(cd "$(dirname "${1:?usage: run.sh PATH/TO/belfry}")" && pwd):$here:$PATH
# The demo stays clear of any server, login or dev server of your own.
unset "${!BELFRY_@}"
export HOME=$work XDG_CONFIG_HOME=$work/config XDG_DATA_HOME=$work/data

finish() {
	set +e
	for data in "$work"/sandboxes/*/data "$work"/hosts/*; do
		belfry host stop --data "$data" --work
	done &>/dev/null
	kill "$server" ${pinger:+"$pinger"} 2>/dev/null
	wait
	rm -rf "$work"
}

# until_ok COMMAND... gives it a minute to succeed.
until_ok() {
	for _ in $(seq 300); do
		"$@" &>/dev/null && return
		sleep 0.2
	done
	echo "The demo gave up waiting for: $*" >&2
	tail "$work"/*.log >&2
	return 1
}

online() { belfry hosts show "$1" --json | grep -q '"online": *true'; }

# start_host ID ZONE reads the rest of the host's file from standard input.
start_host() {
	{ echo "id: $1" && cat; } >"$work/$1.yaml"
	token=$(belfry hosts join "$1" --json | sed -n 's/.*"token": *"\([^"]*\)".*/\1/p')
	TZ=$2 BELFRY_HOST_TOKEN=$token belfry host --data "$work/hosts/$1" --config "$work/$1.yaml" --server "$nats" &>"$work/$1.log" &
	until_ok online "$1"
}

mkdir -p "$work"/{backups,cache}
git init -q "$work/api"
git -C "$work/api" -c user.name=demo -c user.email=demo@example.com commit -q --allow-empty -m "Start"

cat >"$work/sandbox.yaml" <<YAML
id: sandbox
max_workers: 2
repos: [{name: acme/api, url: "$work/api", clone: on_demand}]
profiles:
  e2e-tests: {command: [job, "14", "10", "starting browsers", "checkout flow", "search", "account settings"]}
YAML
cat >"$work/local.yaml" <<YAML
id: local
max_workers: 8
allow_scripts: true
profiles:
  launch: {command: [belfry, host, launch, "$work/sandbox.yaml", --root, "$work/sandboxes"]}
  page-on-call: {command: [job, "1", "0", "paging whoever is on call"]}
YAML
belfry dev --data "$work/server" --http "${DEMO_HTTP:-127.0.0.1:0}" --nats 127.0.0.1:0 --host-config "$work/local.yaml" &>"$work/server.log" &
server=$!
trap finish EXIT
trap 'exit 0' INT TERM
until_ok grep -q /console/ "$work/server.log"
url=$(grep -o -m1 'http://[0-9.:]*' "$work/server.log" | head -1)
nats=$(grep -o -m1 'nats://[0-9.:]*' "$work/server.log")

start_host db-eu1 Europe/Berlin <<YAML
labels: {zone: eu, role: database}
max_workers: 2
directories: ["$work/backups", "$work/cache"]
profiles:
  backup: {command: [job, "16", "0", "dumping orders (2.1 GB)", "dumping customers (340 MB)", "compressing", "uploading"]}
  vacuum: {command: [job, "4", "0", "vacuuming orders", "analysing"]}
  replica-lag: {command: [job, "1", "4", "replica is 0.2 s behind"]}
YAML
start_host build-us1 America/New_York <<YAML
labels: {zone: us, role: build}
max_workers: 4
directories: ["$work/api"]
repos: [{name: acme/api, path: "$work/api"}]
profiles:
  build: {command: [job, "8", "0", "fetching modules", "compiling 214 packages", "linking"]}
  unit-tests: {command: [job, "10", "0", "api: 412 passed", "billing: 97 passed", "search: 158 passed"]}
  deploy: {command: [job, "6", "0", "pushing the image", "rolling out 3 of 3"]}
  "agent:builder": {command: [agent], board: true}
YAML
start_host gpu-box America/Los_Angeles <<YAML
labels: {gpu: a100}
max_workers: 1
directories: ["$work/cache"]
profiles:
  train: {command: [job, "40", "0", "epoch 1", "epoch 2", "epoch 3"]}
  prune-checkpoints: {command: [job, "1", "0", "removed 4 checkpoints"]}
YAML

{
	belfry sandbox create ci-sandbox --launcher launch --repo acme/api --profile e2e-tests
	belfry host-schedule create --host db-eu1 --profile vacuum --cron '*/2 * * * *' --dir "$work/backups"
	belfry host-schedule create --host build-us1 --profile agent:builder --cron '* * * * *' --dir "$work/api"
	# A machine that is switched off gives the demo a step that waits, and an edit that no host has heard.
	belfry host stop --data "$work/hosts/gpu-box"
	belfry host-schedule create --host gpu-box --profile prune-checkpoints --cron '0 4 * * 0' --dir "$work/cache"

	hook=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
	echo "$hook" | belfry secret set REPO_HOOK
	belfry push "$here/project" --yes
	# A draft that has moved on from what its endpoint published.
	sed 's/last 7 days/last 14 days/' "$here/project/scripts/reports/revenue" | belfry script save reports/revenue -
	for schedule in nightly-backup retrain-ranker release-train sync-warehouse renew-certificates; do
		belfry schedule trigger "$schedule"
	done
	for branch in docs-typo main; do
		curl -fsS --noproxy '*' -H "Authorization: Bearer $hook" -H "Idempotency-Key: push-to-$branch" -H "Content-Type: application/json" \
			-d "{\"ref\":\"refs/heads/$branch\"}" "$url/hooks/default/ship-hotfix"
	done
	belfry schedule create disk-usage --every 5m --label team=platform -- df -h /
	belfry alert add profile:page-on-call --label tier=critical
	belfry alert silence reindex-search --for 8h --reason "known to overrun until the new index is live"
	belfry card add "Fix the flaky checkout test" --profile agent:builder --repo acme/api --body "It fails about one run in ten, on the coupon step."
	belfry card add "Upgrade the payments client" --profile agent:builder --repo acme/api
	belfry card add "Paginate the invoices route" --profile agent:builder --repo acme/api
	belfry card add "Compare the two ranking models" --profile train
} &>"$work/setup.log" || { tail "$work/setup.log" >&2; exit 1; }

# Plays the monitored job.
ping=$(belfry schedule ping router-backup)
while curl -fsS --noproxy '*' "$ping/start" && sleep 3 && curl -fsS --noproxy '*' -d "saved 214 settings" "$ping"; do
	sleep 50
done &>/dev/null &
pinger=$!

cat <<TEXT
The demo is running, and fills with history as you watch. Ctrl-C stops it and deletes its data.

  Console   $(grep -o -m1 'http[^ ]*/console/[^ ]*' "$work/server.log")
  CLI       export BELFRY_URL=$url BELFRY_TOKEN=\$(cat $work/server/admin.token)
TEXT
wait "$server"
