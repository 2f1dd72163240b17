# Prometheus alert rules, for a scrape job named penstock.
groups:
  - name: penstock
    rules:
      - alert: PenstockDown
        expr: up{job="penstock"} == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} gives no metrics. /readyz and the log say why."
      - alert: PenstockStalled
        expr: penstock_stalled == 1
        for: 2m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has stalled. sys.pipeline has the cause."
      - alert: PenstockWarning
        expr: penstock_warnings > 0
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has {{ $value }} open warnings. sys.pipeline has the latest cause."
      - alert: PenstockPausedBacklog
        expr: (penstock_backlog_rows > 0 or penstock_backlog_files > 0) and penstock_paused == 1
        for: 1h
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is paused, and {{ $value }} rows or files wait for it."
      - alert: PenstockBehindTarget
        expr: penstock_lag_seconds > 2 * penstock_target_lag_seconds unless penstock_paused == 1
        for: 5m
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind."
      - alert: PenstockRefreshTooSlow
        expr: penstock_refresh_duration_seconds > penstock_target_lag_seconds
        for: 15m
        annotations:
          summary: "A refresh of {{ $labels.name }} takes longer than its TARGET_LAG."
      - alert: PenstockKafkaLag
        expr: penstock_lag_seconds{kind=~"pipe|sink"} > 300 unless penstock_paused == 1
        for: 5m
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is {{ $value | humanizeDuration }} behind."
      - alert: PenstockHoldsWal
        expr: penstock_pipe_wal_held_bytes > 5e9
        for: 5m
        annotations:
          summary: "PostgreSQL keeps {{ $value | humanize1024 }}B of WAL for pipe {{ $labels.name }}. Mend, resume or drop the pipe before that disk fills."
      - alert: PenstockRejects
        expr: increase(penstock_pipe_rejected_rows_total[10m]) > 0
        annotations:
          summary: "Pipe {{ $labels.name }} is rejecting records. See sys.rejects."
      - alert: PenstockChangesExpiring
        expr: penstock_expires_in_seconds < 86400
        for: 10m
        annotations:
          summary: "Changes that wait for {{ $labels.name }} expire in {{ $value | humanizeDuration }}."
      - alert: PenstockOldTransaction
        expr: penstock_oldest_transaction_seconds > 900
        annotations:
          summary: "An open transaction keeps space from being reused. See pg_stat_activity."
      - alert: PenstockDiskFilling
        expr: penstock_disk_free_bytes < 0.1 * penstock_disk_total_bytes or predict_linear(penstock_disk_free_bytes[1h], 6 * 3600) < 0
        for: 10m
        annotations:
          summary: "The data directory's disk is nearly full, or will be within six hours."
