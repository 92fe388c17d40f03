# Alert rules to start from. docs/operations.md describes the metrics.
groups:
  - name: locum
    rules:
      - alert: LocumNotReady
        expr: locum_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot serve. Its /readyz says why."

      - alert: LocumAuditBacklog
        expr: min_over_time(locum_injector_spool_records[5m]) > 10000
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not delivering its audit records, and will refuse requests once its spool is full."

      - alert: LocumStoreErrors
        expr: rate(locum_broker_store_errors_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The database keeps failing for {{ $labels.instance }}. Its log has the cause."

      - alert: LocumSlowRevocation
        expr: histogram_quantile(0.9, rate(locum_broker_revocation_wait_seconds_bucket[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Changes on {{ $labels.instance }} wait for an injector that does not confirm them."

      - alert: LocumMintsFailing
        expr: sum by (instance, error) (rate(locum_broker_mint_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Minting fails with {{ $labels.error }}. See `locum audit list --type secret.mint_failed`."

      - alert: LocumSecretEchoed
        expr: increase(locum_injector_echoes_masked_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "An upstream sent a secret back, and {{ $labels.instance }} masked it."

      - alert: LocumCertificateExpiring
        expr: >-
          locum_broker_certificate_expiry_timestamp_seconds - time() < 14 * 86400
          or locum_injector_certificate_expiry_timestamp_seconds{certificate="proxy"} - time() < 14 * 86400
          or locum_injector_certificate_expiry_timestamp_seconds{certificate="intermediate"} - time() < 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} expires soon."
