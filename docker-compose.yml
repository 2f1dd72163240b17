# Penstock with Kafka, PostgreSQL and an S3 server, for trying things out. Every port is published on loopback only.
# From Penstock they are kafka:19092, postgres:5432 and http://s3:9000. From this machine they are on 9092, 5433 and 9000.
services:
  penstock:
    build: .
    environment:
      PENSTOCK_PASSWORD: ${PENSTOCK_PASSWORD:-penstock}
      PENSTOCK_DEMO: ${PENSTOCK_DEMO:-false}
    ports: ["127.0.0.1:5454:5454", "127.0.0.1:5455:5455"]
    volumes: ["penstock:/data"]
    depends_on: [kafka, postgres, s3]

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  postgres:
    image: postgres:15
    command: ["postgres", "-c", "wal_level=logical"]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: postgres
    ports: ["127.0.0.1:5433:5432"]
    volumes: ["postgres:/var/lib/postgresql/data", "./examples/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro"]

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only its S3 port listens beyond the container. The loop makes the bucket lake once the server is up.
    entrypoint: ["sh", "-c"]
    command:
      - |
        until echo s3.bucket.list | weed shell -master=127.0.0.1:9333 | grep -qw lake; do
          echo s3.bucket.create -name lake | weed shell -master=127.0.0.1:9333
          sleep 1
        done &
        exec weed server -dir=/data -ip=127.0.0.1 -master.peers=none -master.telemetry=false \
          -master.volumeSizeLimitMB=256 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port=9000 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: penstock
      AWS_SECRET_ACCESS_KEY: penstock-secret
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["seaweedfs:/data"]

  # Started by `docker compose --profile trino up`. It reads the Iceberg tables whose LOCATION is in the bucket.
  trino:
    image: trinodb/trino:434
    profiles: [trino]
    environment:
      PENSTOCK_TRINO_PASSWORD: ${PENSTOCK_TRINO_PASSWORD:-trino}
      AWS_ACCESS_KEY_ID: penstock
      AWS_SECRET_ACCESS_KEY: penstock-secret
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./examples/penstock.properties:/etc/trino/catalog/penstock.properties:ro"]
    depends_on: [penstock, s3]

volumes:
  penstock:
  kafka:
  postgres:
  seaweedfs:
