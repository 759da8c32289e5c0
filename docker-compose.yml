# A fleet to play with. Every port is published on 127.0.0.1 only.
#
#   docker compose up -d                      five independent nodes on 7001-7005
#   redlock init --nodes ...                  lets new servers vote at once
#   docker compose stop node1 node2           the lock goes on working
#   docker compose --profile sentinel up -d   adds a master on 7010, its replica on
#                                             7011 and Sentinels on 7021-7023, which
#                                             know the master as "locks"
#   docker compose --profile cluster up -d    adds a Redis Cluster on 7031-7036: three
#                                             masters with a replica each
#   docker compose --profile sentinel --profile cluster down
#
# The addresses for `redlock --nodes` and redlock.Open:
#
#   redis+sentinel://127.0.0.1:7021?master_name=locks&addr=127.0.0.1:7022&addr=127.0.0.1:7023
#   redis+cluster://127.0.0.1:7031?addr=127.0.0.1:7032&addr=127.0.0.1:7033
#
# Without a registry, run `make image` and set
# REDLOCK_REDIS_IMAGE=redlock-redis:local. The REDLOCK_PORT_ variables move the ports.

x-redis: &redis
  image: ${REDLOCK_REDIS_IMAGE:-redis:7}

# No persistence: a restarted node sits out a quarantine either way.
x-node: &node
  <<: *redis
  command: redis-server --save "" --appendonly no --protected-mode no

# Sentinels tell clients where the master is, so its address must mean the same
# inside and outside. These services therefore share one network stack, and each
# port is published under its own number.
x-watched: &watched
  <<: *redis
  profiles: [sentinel]
  network_mode: service:sentinel-ports

x-sentinel: &sentinel
  <<: *watched
  depends_on: [master, replica]
  command:
    - sh
    - -c
    - |
      [ -e sentinel.conf ] || echo "port $$PORT
      sentinel monitor locks 127.0.0.1 ${REDLOCK_PORT_MASTER:-7010} 2
      sentinel down-after-milliseconds locks 2000
      sentinel failover-timeout locks 5000" >sentinel.conf
      exec redis-server sentinel.conf --sentinel

# The members of a Cluster send clients to each other, so they share a stack too.
x-clustered: &clustered
  <<: *redis
  profiles: [cluster]
  network_mode: service:cluster-ports

x-member: &member
  <<: *clustered
  command:
    - sh
    - -c
    - >-
      exec redis-server --port $$PORT --cluster-enabled yes --cluster-node-timeout 2000
      --save "" --protected-mode no --repl-diskless-sync-delay 0 --repl-ping-replica-period 1

# Owns a shared network stack, so that any of the others can be killed.
x-ports: &ports
  <<: *redis
  command: redis-server --port 0 --unixsocket idle.sock --save ""

services:
  node1:
    <<: *node
    ports: ["127.0.0.1:${REDLOCK_PORT_NODE1:-7001}:6379"]
  node2:
    <<: *node
    ports: ["127.0.0.1:${REDLOCK_PORT_NODE2:-7002}:6379"]
  node3:
    <<: *node
    ports: ["127.0.0.1:${REDLOCK_PORT_NODE3:-7003}:6379"]
  node4:
    <<: *node
    ports: ["127.0.0.1:${REDLOCK_PORT_NODE4:-7004}:6379"]
  node5:
    <<: *node
    ports: ["127.0.0.1:${REDLOCK_PORT_NODE5:-7005}:6379"]

  sentinel-ports:
    <<: *ports
    profiles: [sentinel]
    ports:
      - 127.0.0.1:${REDLOCK_PORT_MASTER:-7010}:${REDLOCK_PORT_MASTER:-7010}
      - 127.0.0.1:${REDLOCK_PORT_REPLICA:-7011}:${REDLOCK_PORT_REPLICA:-7011}
      - 127.0.0.1:${REDLOCK_PORT_SENTINEL1:-7021}:${REDLOCK_PORT_SENTINEL1:-7021}
      - 127.0.0.1:${REDLOCK_PORT_SENTINEL2:-7022}:${REDLOCK_PORT_SENTINEL2:-7022}
      - 127.0.0.1:${REDLOCK_PORT_SENTINEL3:-7023}:${REDLOCK_PORT_SENTINEL3:-7023}
  master:
    <<: *watched
    command: >-
      redis-server --port ${REDLOCK_PORT_MASTER:-7010}
      --save "" --protected-mode no --repl-diskless-sync-delay 0
  replica:
    <<: *watched
    depends_on: [master]
    command: >-
      redis-server --port ${REDLOCK_PORT_REPLICA:-7011}
      --save "" --protected-mode no --repl-diskless-sync-delay 0
      --replicaof 127.0.0.1 ${REDLOCK_PORT_MASTER:-7010}
  sentinel1:
    <<: *sentinel
    environment: ["PORT=${REDLOCK_PORT_SENTINEL1:-7021}"]
  sentinel2:
    <<: *sentinel
    environment: ["PORT=${REDLOCK_PORT_SENTINEL2:-7022}"]
  sentinel3:
    <<: *sentinel
    environment: ["PORT=${REDLOCK_PORT_SENTINEL3:-7023}"]

  cluster-ports:
    <<: *ports
    profiles: [cluster]
    ports:
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER1:-7031}:${REDLOCK_PORT_CLUSTER1:-7031}
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER2:-7032}:${REDLOCK_PORT_CLUSTER2:-7032}
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER3:-7033}:${REDLOCK_PORT_CLUSTER3:-7033}
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER4:-7034}:${REDLOCK_PORT_CLUSTER4:-7034}
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER5:-7035}:${REDLOCK_PORT_CLUSTER5:-7035}
      - 127.0.0.1:${REDLOCK_PORT_CLUSTER6:-7036}:${REDLOCK_PORT_CLUSTER6:-7036}
  cluster1:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER1:-7031}"]
  cluster2:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER2:-7032}"]
  cluster3:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER3:-7033}"]
  cluster4:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER4:-7034}"]
  cluster5:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER5:-7035}"]
  cluster6:
    <<: *member
    environment: ["PORT=${REDLOCK_PORT_CLUSTER6:-7036}"]
  # Joins the members, unless they are a Cluster already, and ends. It fails, and is
  # started again, until all of them listen.
  cluster-create:
    <<: *clustered
    depends_on: [cluster1, cluster2, cluster3, cluster4, cluster5, cluster6]
    restart: on-failure:10
    command:
      - sh
      - -c
      - >-
        redis-cli --cluster check 127.0.0.1:${REDLOCK_PORT_CLUSTER1:-7031} ||
        redis-cli --cluster create --cluster-replicas 1 --cluster-yes
        127.0.0.1:${REDLOCK_PORT_CLUSTER1:-7031} 127.0.0.1:${REDLOCK_PORT_CLUSTER2:-7032}
        127.0.0.1:${REDLOCK_PORT_CLUSTER3:-7033} 127.0.0.1:${REDLOCK_PORT_CLUSTER4:-7034}
        127.0.0.1:${REDLOCK_PORT_CLUSTER5:-7035} 127.0.0.1:${REDLOCK_PORT_CLUSTER6:-7036}
