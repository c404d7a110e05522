# Time starts at 0, so a timestamp of 0 is recent for the first 15 minutes. `_` is a minute with no scrape.
rule_files: [../../../docs/prometheus-rules.yaml]
evaluation_interval: 1m
tests:
  - name: an outage of an hour, whose losses are recorded before the first scrape
    interval: 1m
    input_series:
      - {series: 'belfry_last_missed_timestamp_seconds{instance="a",project="p"}', values: '0x19 stale _x59 4790x40'}
      - {series: 'belfry_last_failure_timestamp_seconds{instance="a",project="p"}', values: '0x19 stale _x59 4790x40'}
      - {series: 'belfry_leader{instance="a",job="belfry"}', values: '1x19 stale _x59 1x40'}
      - {series: 'belfry_ready{instance="a",job="belfry"}', values: '1x19 stale _x59 1x40'}
      - {series: 'up{instance="a",job="belfry"}', values: '1x19 0x59 1x40'}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryOccurrencesMissed"})', exp_samples: []}
      - {eval_time: 19m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryHasNoLeader"})', exp_samples: []}
      - {eval_time: 22m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryHasNoLeader"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 26m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryServerNotReady"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 81m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryOccurrencesMissed"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 81m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryRunsFail"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 81m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryHasNoLeader"})', exp_samples: []}
      - {eval_time: 100m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryOccurrencesMissed"})', exp_samples: []}
      - {eval_time: 100m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryRunsFail"})', exp_samples: []}
  - name: a restart just after a failure
    interval: 1m
    input_series:
      - {series: 'belfry_last_failure_timestamp_seconds{instance="a",project="p"}', values: '0x19 1190 stale 0x30'}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryRunsFail"})', exp_samples: []}
      - {eval_time: 30m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryRunsFail"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 40m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryRunsFail"})', exp_samples: []}
  - name: a daily job that starts late once
    interval: 1m
    input_series:
      - {series: 'belfry_fire_lateness_seconds_bucket{instance="a",project="p",le="5"}', values: '0x60'}
      - {series: 'belfry_fire_lateness_seconds_bucket{instance="a",project="p",le="30"}', values: '0x19 1x40'}
      - {series: 'belfry_fire_lateness_seconds_bucket{instance="a",project="p",le="+Inf"}', values: '0x19 1x40'}
    promql_expr_test:
      - {eval_time: 19m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryFiresLate"})', exp_samples: []}
      - {eval_time: 26m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryFiresLate"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 40m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryFiresLate"})', exp_samples: []}
  - name: troubles that begin at minute 20, and last
    interval: 1m
    input_series:
      - {series: 'belfry_firing_held{instance="a",job="belfry"}', values: '0x19 1x40'}
      - {series: 'belfry_schedule_overdue{project="p",schedule="s"}', values: '0x19 1x40'}
      - {series: 'belfry_schedules_troubled{instance="a",project="p"}', values: '0x19 1x40'}
      - {series: 'belfry_steps_waiting{project="p",reason="profile_unassigned"}', values: '0x19 1x40'}
      - {series: 'belfry_steps_waiting{project="p",reason="lock"}', values: '1x60'}
      - {series: 'belfry_hosts{project="p",state="offline"}', values: '0x19 1x40'}
      - {series: 'belfry_alerts_failing{instance="a",project="p"}', values: '0x19 1x40'}
      - {series: 'belfry_commit_duration_seconds_bucket{instance="a",le="0.25"}', values: '0+10x19 190x40'}
      - {series: 'belfry_commit_duration_seconds_bucket{instance="a",le="1"}', values: '0+10x60'}
      - {series: 'belfry_commit_duration_seconds_bucket{instance="a",le="+Inf"}', values: '0+10x60'}
      - {series: 'belfry_feed_lag_commits{instance="a",job="belfry"}', values: '0x19 5000x40'}
      - {series: 'belfry_shed_bytes_total{project="p",kind="output"}', values: '0x19 4096x40'}
      - {series: 'belfry_journal_damaged{instance="a"}', values: '0x19 1x40'}
      - {series: 'belfry_archive_failing{instance="a"}', values: '0x19 1x40'}
      - {series: 'belfry_disk_free_ratio{instance="a",job="belfry"}', values: '0.5x19 0.05x40'}
    promql_expr_test:
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryFiringHeld"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfrySuccessOverdue"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfrySchedulesTroubled"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryStepsWaitForAMachine"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryHostOffline"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryAlertsUndelivered"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryCommitsSlow"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryFeedLags"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryDiskFilling"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfrySheds"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryJournalDamaged"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 55m, expr: 'count(ALERTS{alertstate="firing",alertname="BelfryArchiveFailing"})', exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 19m, expr: 'ALERTS{alertname!="BelfryHasNoLeader"}', exp_samples: []}
