# Example rules for Prometheus. They expect a scrape job named `pacegate`.
# Every server reports the whole lab, so `max` keeps one alert however many there are.
groups:
  - name: pacegate
    rules:
      - alert: PacegateDown
        expr: up{job="pacegate"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} or its database does not answer"
      - alert: PacegateHostOutOfService
        expr: max by (host) (pacegate_host_health{health=~"unqualified|offline"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.host }} takes no jobs; `pacegate host show {{ $labels.host }}` says why"
      - alert: PacegateQueueStalled
        expr: max(pacegate_queue_stalled) == 1
        labels: { severity: critical }
        annotations:
          summary: "Jobs wait and no host takes them; `pacegate job list` says why"
      - alert: PacegateManyRunsSpoiled
        expr: max(pacegate_runs_last_hour{outcome="spoiled"}) > 5 and max(pacegate_runs_last_hour{outcome="spoiled"}) > 0.2 * sum(max by (outcome) (pacegate_runs_last_hour))
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the runs are spoiled; the Hosts page names the culprits"
      - alert: PacegateChecksLate
        expr: max(pacegate_checks_unsent_oldest_seconds) > 900
        labels: { severity: warning }
        annotations:
          summary: "Check runs are not reaching GitHub; `pacegate doctor` says why"
      - alert: PacegateServerErrors
        expr: sum(increase(pacegate_http_request_duration_seconds_count{status="500"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Requests fail with an internal error; the server's log has the details"
