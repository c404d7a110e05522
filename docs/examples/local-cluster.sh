#!/bin/sh
# Runs three servers and a host on this machine until Ctrl-C, with their data and logs under one directory.
# Usage: local-cluster.sh DIR
set -eu
umask 077
mkdir -p "$1"
dir=$(cd "$1" && pwd)
http=${HTTP_PORT:-7421} nats=${NATS_PORT:-4231} route=${ROUTE_PORT:-6231}

three() { echo "${1}127.0.0.1:$2,${1}127.0.0.1:$(($2 + 1)),${1}127.0.0.1:$(($2 + 2))"; }

[ -s "$dir/secret" ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$dir/secret"

pids=
trap 'kill $pids 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM
offset=0
for name in a b c; do
	BELFRY_CLUSTER_SECRET=$(cat "$dir/secret") belfry server --name $name --data "$dir/$name" \
		--http 127.0.0.1:$((http + offset)) --nats 127.0.0.1:$((nats + offset)) \
		--cluster 127.0.0.1:$((route + offset)) --peers "$(three '' "$route")" >>"$dir/$name.log" 2>&1 &
	pids="$pids $!"
	echo "server $name is process $!"
	offset=$((offset + 1))
done

for name in a b c; do
	until [ -s "$dir/$name/server.json" ]; do
		for pid in $pids; do
			kill -0 "$pid" 2>/dev/null || { tail -n 3 "$dir"/?.log && exit 1; }
		done
		sleep 0.2
	done
done

BELFRY_URL=$(three http:// "$http")
BELFRY_TOKEN=${BELFRY_ADMIN_TOKEN:-$(cat "$dir/a/admin.token")}
export BELFRY_URL BELFRY_TOKEN
printf 'export BELFRY_URL=%s\nexport BELFRY_TOKEN=%s\n' "$BELFRY_URL" "$BELFRY_TOKEN" >"$dir/env"

printf 'id: local\nallow_scripts: true\n' >"$dir/host.yaml"
joined=$(belfry hosts join local --all-projects --rejoin --json)
BELFRY_HOST_TOKEN=$(echo "$joined" | sed -n 's/.*"token": *"\([^"]*\)".*/\1/p') \
	belfry host --data "$dir/host" --config "$dir/host.yaml" --server "$(three nats:// "$nats")" >>"$dir/host.log" 2>&1 &
pids="$pids $!"

cat <<END

The cluster is running. Ctrl-C stops it. In another terminal:
  . "$dir/env"
  belfry doctor
  belfry schedule create hello --every 10s -- date
Then kill one of the servers, and watch: belfry runs
END
wait
