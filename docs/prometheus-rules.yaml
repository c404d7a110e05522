groups:
  - name: belfry
    rules:
      - alert: BelfryHasNoLeader
        expr: absent(belfry_leader == 1)
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No Belfry server leads, so nothing fires. Run belfry doctor."}
      - alert: BelfryServerNotReady
        expr: belfry_ready == 0 or up{job="belfry"} == 0
        for: 5m
        annotations: {summary: "{{ $labels.instance }} cannot take writes."}
      - alert: BelfryFiringHeld
        expr: max(belfry_firing_held) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Firing is held. Run belfry firing to see why."}
      - alert: BelfryFiresLate
        expr: max by (project) (histogram_quantile(0.99, rate(belfry_fire_lateness_seconds_bucket[15m]))) > 5
        for: 5m
        annotations: {summary: "Schedules of {{ $labels.project }} start over 5 s late."}
      # increase() would not see what a server counts before its first scrape, as after an outage.
      - alert: BelfryOccurrencesMissed
        expr: time() - max by (project) (max_over_time(belfry_last_missed_timestamp_seconds[15m])) < 15 * 60
        annotations: {summary: "Schedules of {{ $labels.project }} missed occurrences."}
      - alert: BelfryRunsFail
        expr: time() - max by (project) (max_over_time(belfry_last_failure_timestamp_seconds[15m])) < 15 * 60
        annotations: {summary: "Runs of {{ $labels.project }} failed. Run belfry runs --status failed."}
      - alert: BelfrySuccessOverdue
        expr: max by (project, schedule) (belfry_schedule_overdue) == 1
        labels: {severity: page}
        annotations: {summary: "{{ $labels.schedule }} has not succeeded in time. Run belfry why {{ $labels.schedule }}."}
      # Also covers what has no failed run or series of its own, such as work that is skipped for want of a host.
      - alert: BelfrySchedulesTroubled
        expr: max by (project) (belfry_schedules_troubled) > 0
        for: 30m
        annotations: {summary: "Schedules of {{ $labels.project }} have standing alerts. Run belfry status."}
      - alert: BelfryStepsWaitForAMachine
        expr: max by (project, reason) (belfry_steps_waiting{reason=~"host_offline|stopped_by_user|failed_relaunching|repo_not_cloned|profile_unassigned|draining|launching"}) > 0
        for: 30m
        annotations: {summary: "Steps of {{ $labels.project }} wait as {{ $labels.reason }}. Run belfry status."}
      - alert: BelfryHostOffline
        expr: max by (project) (belfry_hosts{state="offline"}) > 0
        for: 15m
        annotations: {summary: "A host of {{ $labels.project }} is offline. Run belfry hosts."}
      - alert: BelfryAlertsUndelivered
        expr: max by (project) (belfry_alerts_failing) == 1
        for: 15m
        annotations: {summary: "Alerts of {{ $labels.project }} are not getting through."}
      - alert: BelfryCommitsSlow
        expr: histogram_quantile(0.99, rate(belfry_commit_duration_seconds_bucket[10m])) > 0.25
        for: 15m
        annotations: {summary: "Commits on {{ $labels.instance }} take over 250 ms. Check its disk and network."}
      - alert: BelfryFeedLags
        expr: max(belfry_feed_lag_commits) > 1000
        for: 10m
        annotations: {summary: "The public feed is over 1000 commits behind the journal."}
      - alert: BelfryDiskFilling
        expr: belfry_disk_free_ratio < 0.1
        for: 10m
        annotations: {summary: "{{ $labels.instance }} has under a tenth of its disk free."}
      - alert: BelfryArchiveFailing
        expr: belfry_archive_failing == 1 or belfry_archive_lag_seconds > 60
        for: 5m
        annotations: {summary: "The archive of {{ $labels.instance }} is failing or behind. Run belfry doctor."}
      - alert: BelfrySheds
        expr: max by (project, kind) (increase(belfry_shed_bytes_total[1h])) > 0
        annotations: {summary: "Some {{ $labels.kind }} of {{ $labels.project }} was dropped for lack of disk space."}
      - alert: BelfryJournalDamaged
        expr: belfry_journal_damaged == 1
        labels: {severity: page}
        annotations: {summary: "The journal on {{ $labels.instance }} is damaged. Run belfry doctor."}
