# docs/alerts.md says what to do about each alert.
#
# increase() cannot see what a process counted before it was first scraped. Where one count matters,
# `x unless x offset ...` adds the series that are new.
groups:
  - name: afterwit-pipeline
    rules:
      - alert: AfterwitDown
        expr: up{job=~"afterwit-.+"} == 0 or absent(up{job="afterwit-consumer"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} does not answer ({{ or $labels.instance \"no process is known\" }})."
          runbook: docs/alerts.md#afterwitdown

      - alert: AfterwitBrokerFailing
        expr: |
          sum by (job) (rate(afterwit_broker_errors_total[3m])) > 0
          or min by (job) (afterwit_lessons_connected) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} keeps failing to use Kafka."
          runbook: docs/alerts.md#afterwitbrokerfailing

      - alert: AfterwitLagGrowing
        expr: |
          sum by (job) (afterwit_lag_records) > 1000
          and sum by (job) (afterwit_lag_records) > sum by (job) (afterwit_lag_records offset 5m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} records behind, and falling further."
          runbook: docs/alerts.md#afterwitlaggrowing

      - alert: AfterwitNoReflections
        expr: sum(rate(afterwit_events_total[5m])) > 0 unless sum(rate(afterwit_reflections_total[5m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Events are read, but no reflection is published.
          runbook: docs/alerts.md#afterwitnoreflections

      - alert: AfterwitOffsetsLost
        expr: |
          sum by (job) (
            (afterwit_lost_offsets_total unless afterwit_lost_offsets_total offset 1h)
            or increase(afterwit_lost_offsets_total[1h])
            or (afterwit_lessons_lost_offsets_total unless afterwit_lessons_lost_offsets_total offset 1h)
            or increase(afterwit_lessons_lost_offsets_total[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before {{ $labels.job }} had read them."
          runbook: docs/alerts.md#afterwitoffsetslost

      - alert: AfterwitDeadLetters
        expr: |
          sum by (job, cause) (
            (afterwit_dead_letters_total{cause!="late"} unless afterwit_dead_letters_total offset 15m)
            or increase(afterwit_dead_letters_total{cause!="late"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} could not read some records: {{ $labels.cause }}."
          runbook: docs/alerts.md#afterwitdeadletters

      - alert: AfterwitLateEvents
        expr: sum(increase(afterwit_ignored_events_total{reason="late"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Events came after their turn was published, and became dead letters.
          runbook: docs/alerts.md#afterwitlateevents

      - alert: AfterwitOpenTransaction
        expr: max(afterwit_held_back_records) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A producer's open transaction keeps records from being read.
          runbook: docs/alerts.md#afterwitopentransaction

      - alert: AfterwitBridgeWaiting
        expr: max(afterwit_held_roots_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Traces cannot end, because a partition of the bridge's source is behind.
          runbook: docs/alerts.md#afterwitbridgewaiting

      - alert: AfterwitStateUncompacted
        expr: max(afterwit_state_topic_uncompacted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The state topic is not compacted.
          runbook: docs/alerts.md#afterwitstateuncompacted

      - alert: AfterwitIncompleteTurns
        expr: |
          sum(increase(afterwit_turns_total{outcome="incomplete"}[15m]))
            / sum(increase(afterwit_turns_total[15m])) > 0.1
          and sum(increase(afterwit_turns_total{outcome="incomplete"}[15m])) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns never end."
          runbook: docs/alerts.md#afterwitincompleteturns

  - name: afterwit-model
    rules:
      - alert: AfterwitModelFailing
        expr: |
          sum(increase(afterwit_model_calls_total{result=~"error|invalid"}[15m])) >= 3
            > sum(increase(afterwit_model_calls_total{result="ok"}[15m]))
          or max(afterwit_model_breaker_open) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most requests to the model fail, or calls to it are suspended.
          runbook: docs/alerts.md#afterwitmodelfailing

      - alert: AfterwitModelSlow
        expr: sum(rate(afterwit_shed_turns_total[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model cannot keep up, so rules judge some of its turns.
          runbook: docs/alerts.md#afterwitmodelslow

      # A request that would pass a ceiling is not made, so the ratio can stop short of 1.
      - alert: AfterwitBudgetSpent
        expr: |
          max(afterwit_budget_used_ratio) >= 1
          or sum(increase(afterwit_reflections_total{reason="budget"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A ceiling on the model is reached, so rules write the proposals.
          runbook: docs/alerts.md#afterwitbudgetspent

  - name: afterwit-fleet
    rules:
      - alert: AfterwitFailureChanged
        expr: sum by (change) (increase(afterwit_signature_alerts_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A kind of failure changed in the fleet: {{ $labels.change }}."
          runbook: docs/alerts.md#afterwitfailurechanged

      # The count is kept in the store, so it outlives a process.
      - alert: AfterwitHarmfulLesson
        expr: |
          max(afterwit_lessons_harmful_retirements_total)
            > min(min_over_time(afterwit_lessons_harmful_retirements_total[6h]))
        labels: {severity: warning}
        annotations:
          summary: A lesson made its agent fail more often, and was retired.
          runbook: docs/alerts.md#afterwitharmfullesson

      - alert: AfterwitWebhookFailing
        expr: max(afterwit_lessons_notices_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Notices of issues are not reaching the webhook.
          runbook: docs/alerts.md#afterwitwebhookfailing

  - name: afterwit-coverage
    rules:
      # A busy hour before this one, or this hour yesterday, shows that the agent is not just at rest.
      - alert: AfterwitAgentSilent
        expr: |
          (
            sum by (agent) (increase(afterwit_agent_turns_total{which="all"}[1h] offset 1h)) >= 60
            or sum by (agent) (increase(afterwit_agent_turns_total{which="all"}[1h] offset 1d)) >= 60
          )
          unless sum by (agent) (increase(afterwit_agent_turns_total{which="all"}[1h])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No turn of {{ $labels.agent }} has come for an hour."
          runbook: docs/alerts.md#afterwitagentsilent

      - alert: AfterwitAgentUnread
        expr: |
          sum by (agent) (increase(afterwit_agent_turns_total{which="all"}[1h])) >= 20
            > 2 * sum by (agent) (increase(afterwit_agent_turns_total{which="read"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most turns of {{ $labels.agent }} cannot be read whole, so they go unexamined."
          runbook: docs/alerts.md#afterwitagentunread

      # At the steady chance, 1,000 turns get eight audits.
      - alert: AfterwitAgentUnaudited
        expr: |
          sum by (agent) (increase(afterwit_agent_turns_total{which="all"}[6h])) >= 1000
          and sum by (agent) (increase(afterwit_agent_turns_total{which="audited"}[6h])) == 0
          and on () max(afterwit_auditing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No turn of {{ $labels.agent }} has been audited for six hours."
          runbook: docs/alerts.md#afterwitagentunaudited

      - alert: AfterwitPolicyErrors
        expr: |
          sum by (policy) (
            (afterwit_policy_turns_total{result="error"} unless afterwit_policy_turns_total offset 15m)
            or increase(afterwit_policy_turns_total{result="error"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} fails to evaluate."
          runbook: docs/alerts.md#afterwitpolicyerrors

      - alert: AfterwitPolicyBlind
        expr: |
          sum by (policy) (increase(afterwit_policy_turns_total[1h])) >= 20
            > 2 * sum by (policy) (increase(afterwit_policy_turns_total{result="examined"}[1h]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} cannot examine most of its agent's turns."
          runbook: docs/alerts.md#afterwitpolicyblind

      - alert: AfterwitPolicyFileBroken
        expr: max(afterwit_policy_file_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy file is broken, and no consumer can start with it.
          runbook: docs/alerts.md#afterwitpolicyfilebroken
