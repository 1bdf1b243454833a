# promtool test rules deploy/prometheus/alerts.test.yaml
# Samples are a minute apart. A case's `instance` labels stand for separate processes.
rule_files: [alerts.yaml]

tests:
  - name: a consumer that stays down fires, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'up{job="afterwit-consumer", instance="a"}', values: 1 1 0+0x10}
      - {series: 'up{job="afterwit-consumer", instance="b"}', values: 1 1 0 0 1+0x10}
      - {series: 'up{job="other", instance="c"}', values: 0+0x12}
    alert_rule_test:
      - {eval_time: 4m, alertname: AfterwitDown}
      - eval_time: 10m
        alertname: AfterwitDown
        exp_alerts:
          - exp_labels: {severity: critical, job: afterwit-consumer, instance: a}
            exp_annotations:
              summary: afterwit-consumer does not answer (a).
              runbook: docs/alerts.md#afterwitdown

  - name: no consumer at all fires
    interval: 1m
    input_series:
      - {series: 'up{job="afterwit-bridge", instance="a"}', values: 1+0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: AfterwitDown
        exp_alerts:
          - exp_labels: {severity: critical, job: afterwit-consumer}
            exp_annotations:
              summary: afterwit-consumer does not answer (no process is known).
              runbook: docs/alerts.md#afterwitdown

  - name: broker errors that go on fire, and a burst does not
    interval: 1m
    input_series:
      - {series: 'afterwit_broker_errors_total{job="afterwit-consumer"}', values: 0+2x20}
      - {series: 'afterwit_broker_errors_total{job="afterwit-bridge"}', values: 0 0 9 30+0x17}
      - {series: 'afterwit_lessons_connected{job="afterwit-lessons"}', values: 1 0+0x19}
    alert_rule_test:
      - {eval_time: 5m, alertname: AfterwitBrokerFailing}
      - eval_time: 13m
        alertname: AfterwitBrokerFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: afterwit-consumer}
            exp_annotations:
              summary: afterwit-consumer keeps failing to use Kafka.
              runbook: docs/alerts.md#afterwitbrokerfailing
          - exp_labels: {severity: critical, job: afterwit-lessons}
            exp_annotations:
              summary: afterwit-lessons keeps failing to use Kafka.
              runbook: docs/alerts.md#afterwitbrokerfailing

  - name: lag that grows fires, and a larger one that is being worked off does not
    interval: 1m
    input_series:
      - {series: 'afterwit_lag_records{job="afterwit-consumer", partition="0"}', values: 0+100x30}
      - {series: 'afterwit_lag_records{job="afterwit-consumer", partition="1"}', values: 0+100x30}
      - {series: 'afterwit_lag_records{job="afterwit-bridge", partition="0"}', values: 900000-9000x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: AfterwitLagGrowing}
      - eval_time: 30m
        alertname: AfterwitLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, job: afterwit-consumer}
            exp_annotations:
              summary: afterwit-consumer is 6k records behind, and falling further.
              runbook: docs/alerts.md#afterwitlaggrowing

  - name: a small lag that grows does not fire
    interval: 1m
    input_series:
      - {series: 'afterwit_lag_records{job="afterwit-consumer", partition="0"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: AfterwitLagGrowing}

  - name: events fire once reflections have stopped, and no longer when events stop too
    interval: 1m
    input_series:
      - {series: afterwit_events_total, values: 0+50x60 3000+0x30}
      - {series: 'afterwit_reflections_total{source="none", reason="clean"}', values: 0+5x30 150+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: AfterwitNoReflections}
      - eval_time: 55m
        alertname: AfterwitNoReflections
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Events are read, but no reflection is published.
              runbook: docs/alerts.md#afterwitnoreflections
      - {eval_time: 90m, alertname: AfterwitNoReflections}

  - name: offsets lost before the first scrape, or after it, fire for an hour
    interval: 1m
    input_series:
      - {series: 'afterwit_lost_offsets_total{job="afterwit-consumer", instance="a"}', values: _x70 500+0x80}
      - {series: 'afterwit_lost_offsets_total{job="afterwit-bridge", instance="b"}', values: 0+0x150}
      - {series: 'afterwit_lessons_lost_offsets_total{job="afterwit-lessons"}', values: 0+0x69 7+0x80}
    alert_rule_test:
      - {eval_time: 65m, alertname: AfterwitOffsetsLost}
      - eval_time: 75m
        alertname: AfterwitOffsetsLost
        exp_alerts:
          - exp_labels: {severity: critical, job: afterwit-consumer}
            exp_annotations:
              summary: Kafka deleted records before afterwit-consumer had read them.
              runbook: docs/alerts.md#afterwitoffsetslost
          - exp_labels: {severity: critical, job: afterwit-lessons}
            exp_annotations:
              summary: Kafka deleted records before afterwit-lessons had read them.
              runbook: docs/alerts.md#afterwitoffsetslost
      - {eval_time: 140m, alertname: AfterwitOffsetsLost}

  - name: one dead letter fires with its cause, even before the first scrape, and then passes
    interval: 1m
    input_series:
      - {series: 'afterwit_dead_letters_total{job="afterwit-consumer", cause="not_json"}', values: 0+0x19 1+0x30}
      - {series: 'afterwit_dead_letters_total{job="afterwit-consumer", cause="empty"}', values: 0+0x50}
      - {series: 'afterwit_dead_letters_total{job="afterwit-bridge", cause="not_otlp"}', values: _x20 1+0x30}
    alert_rule_test:
      - {eval_time: 19m, alertname: AfterwitDeadLetters}
      - eval_time: 22m
        alertname: AfterwitDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, job: afterwit-consumer, cause: not_json}
            exp_annotations:
              summary: "afterwit-consumer could not read some records: not_json."
              runbook: docs/alerts.md#afterwitdeadletters
          - exp_labels: {severity: warning, job: afterwit-bridge, cause: not_otlp}
            exp_annotations:
              summary: "afterwit-bridge could not read some records: not_otlp."
              runbook: docs/alerts.md#afterwitdeadletters
      - {eval_time: 45m, alertname: AfterwitDeadLetters}

  - name: incomplete turns fire once they rise from 2% to 25%
    interval: 1m
    input_series:
      - {series: 'afterwit_turns_total{outcome="replied"}', values: 0+90x70}
      - {series: 'afterwit_turns_total{outcome="incomplete"}', values: 0+2x30 90+30x39}
    alert_rule_test:
      - {eval_time: 30m, alertname: AfterwitIncompleteTurns}
      - eval_time: 60m
        alertname: AfterwitIncompleteTurns
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 25% of turns never end.
              runbook: docs/alerts.md#afterwitincompleteturns

  - name: one incomplete turn in a quiet fleet does not fire
    interval: 1m
    input_series:
      - {series: 'afterwit_turns_total{outcome="replied"}', values: 0+0x20}
      - {series: 'afterwit_turns_total{outcome="incomplete"}', values: 0 0 1+0x18}
    alert_rule_test:
      - {eval_time: 14m, alertname: AfterwitIncompleteTurns}

  - name: the model fires once most requests fail, and not for a few
    interval: 1m
    input_series:
      - {series: 'afterwit_model_calls_total{result="ok"}', values: 0+10x20 200+0x30}
      - {series: 'afterwit_model_calls_total{result="error"}', values: 0+1x50}
      - {series: 'afterwit_model_calls_total{result="invalid"}', values: 0+0x20 5+5x30}
      - {series: afterwit_model_breaker_open, values: 0+0x50}
    alert_rule_test:
      - {eval_time: 20m, alertname: AfterwitModelFailing}
      - eval_time: 45m
        alertname: AfterwitModelFailing
        exp_alerts: &model-failing
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Most requests to the model fail, or calls to it are suspended.
              runbook: docs/alerts.md#afterwitmodelfailing

  - name: suspended calls fire, and a lone failed request does not
    interval: 1m
    input_series:
      - {series: 'afterwit_model_calls_total{result="ok"}', values: 0+0x30}
      - {series: 'afterwit_model_calls_total{result="error"}', values: 0 0 1+0x28}
      - {series: afterwit_model_breaker_open, values: 0+0x14 1+0x15}
    alert_rule_test:
      - {eval_time: 12m, alertname: AfterwitModelFailing}
      - {eval_time: 25m, alertname: AfterwitModelFailing, exp_alerts: *model-failing}

  - name: the budget fires when a turn is refused short of the ceiling, and when the ceiling is reached
    interval: 1m
    input_series:
      - {series: 'afterwit_budget_used_ratio{ceiling="spend_per_day"}', values: 0.97+0x39 1+0x10}
      - {series: 'afterwit_reflections_total{source="rules", reason="budget"}', values: 0+0x9 4+0x40}
      - {series: 'afterwit_reflections_total{source="none", reason="clean"}', values: 0+9x50}
    alert_rule_test:
      - {eval_time: 9m, alertname: AfterwitBudgetSpent}
      - eval_time: 12m
        alertname: AfterwitBudgetSpent
        exp_alerts: &budget-spent
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A ceiling on the model is reached, so rules write the proposals.
              runbook: docs/alerts.md#afterwitbudgetspent
      - {eval_time: 35m, alertname: AfterwitBudgetSpent}
      - {eval_time: 45m, alertname: AfterwitBudgetSpent, exp_alerts: *budget-spent}

  - name: a new and a returned kind of failure each fire, and then pass
    interval: 1m
    input_series:
      - {series: 'afterwit_signature_alerts_total{change="new"}', values: 40+0x9 41+0x30}
      - {series: 'afterwit_signature_alerts_total{change="returned"}', values: 0+0x9 1+0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: AfterwitFailureChanged}
      - eval_time: 12m
        alertname: AfterwitFailureChanged
        exp_alerts:
          - exp_labels: {severity: info, change: new}
            exp_annotations:
              summary: "A kind of failure changed in the fleet: new."
              runbook: docs/alerts.md#afterwitfailurechanged
          - exp_labels: {severity: info, change: returned}
            exp_annotations:
              summary: "A kind of failure changed in the fleet: returned."
              runbook: docs/alerts.md#afterwitfailurechanged
      - {eval_time: 30m, alertname: AfterwitFailureChanged}

  - name: a lesson retired for harm fires for six hours, and a restart with earlier ones does not
    interval: 1m
    input_series:
      - {series: 'afterwit_lessons_harmful_retirements_total{instance="a"}', values: 2+0x9 stale}
      - {series: 'afterwit_lessons_harmful_retirements_total{instance="b"}', values: _x12 2+0x9 3+0x400}
    alert_rule_test:
      - {eval_time: 20m, alertname: AfterwitHarmfulLesson}
      - eval_time: 25m
        alertname: AfterwitHarmfulLesson
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A lesson made its agent fail more often, and was retired.
              runbook: docs/alerts.md#afterwitharmfullesson
      - {eval_time: 400m, alertname: AfterwitHarmfulLesson}

  - name: late events fire, and repeats do not
    interval: 1m
    input_series:
      - {series: 'afterwit_ignored_events_total{reason="late"}', values: 0+0x5 3+0x5}
      - {series: 'afterwit_ignored_events_total{reason="repeat"}', values: 0+9x11}
    alert_rule_test:
      - {eval_time: 4m, alertname: AfterwitLateEvents}
      - eval_time: 8m
        alertname: AfterwitLateEvents
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Events came after their turn was published, and became dead letters.
              runbook: docs/alerts.md#afterwitlateevents

  - name: records that stay behind a transaction fire, and a brief wait does not
    interval: 1m
    input_series:
      - {series: 'afterwit_held_back_records{partition="0"}', values: 4 4 0 0 9+1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: AfterwitOpenTransaction}
      - eval_time: 11m
        alertname: AfterwitOpenTransaction
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A producer's open transaction keeps records from being read.
              runbook: docs/alerts.md#afterwitopentransaction

  - name: root spans that are held for long fire, and a takeover does not
    interval: 1m
    input_series:
      - {series: 'afterwit_held_roots_seconds{partition="0"}', values: 2 35 2 2 130+60x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: AfterwitBridgeWaiting}
      - eval_time: 11m
        alertname: AfterwitBridgeWaiting
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Traces cannot end, because a partition of the bridge's source is behind.
              runbook: docs/alerts.md#afterwitbridgewaiting

  - name: an uncompacted state topic fires
    interval: 1m
    input_series:
      - {series: 'afterwit_state_topic_uncompacted', values: 0 0 1+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: AfterwitStateUncompacted}
      - eval_time: 9m
        alertname: AfterwitStateUncompacted
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The state topic is not compacted.
              runbook: docs/alerts.md#afterwitstateuncompacted

  - name: turns that keep being shed fire, and one burst does not
    interval: 1m
    input_series:
      - {series: 'afterwit_shed_turns_total', values: 0 50+0x8 60+10x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: AfterwitModelSlow}
      - eval_time: 18m
        alertname: AfterwitModelSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The model cannot keep up, so rules judge some of its turns.
              runbook: docs/alerts.md#afterwitmodelslow

  - name: notices that keep waiting fire, and those that wait for a digest do not
    interval: 1m
    input_series:
      - {series: 'afterwit_lessons_notices_waiting', values: 9 0 3+0x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: AfterwitWebhookFailing}
      - eval_time: 35m
        alertname: AfterwitWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Notices of issues are not reaching the webhook.
              runbook: docs/alerts.md#afterwitwebhookfailing

  - name: a busy agent that stops fires, and a quiet or steady one does not
    interval: 1m
    input_series:
      - {series: 'afterwit_agent_turns_total{agent="shop", which="all"}', values: 0+5x60 300+0x80}
      - {series: 'afterwit_agent_turns_total{agent="rare", which="all"}', values: 0 1 2+0x138}
      - {series: 'afterwit_agent_turns_total{agent="steady", which="all"}', values: 0+5x140}
    alert_rule_test:
      - {eval_time: 100m, alertname: AfterwitAgentSilent}
      - eval_time: 130m
        alertname: AfterwitAgentSilent
        exp_alerts:
          - exp_labels: {severity: warning, agent: shop}
            exp_annotations:
              summary: No turn of shop has come for an hour.
              runbook: docs/alerts.md#afterwitagentsilent

  - name: an agent whose turns are mostly unread fires
    interval: 1m
    input_series:
      - {series: 'afterwit_agent_turns_total{agent="shop", which="all"}', values: 0+5x40}
      - {series: 'afterwit_agent_turns_total{agent="shop", which="read"}', values: 0+1x40}
      - {series: 'afterwit_agent_turns_total{agent="good", which="all"}', values: 0+5x40}
      - {series: 'afterwit_agent_turns_total{agent="good", which="read"}', values: 0+4x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: AfterwitAgentUnread}
      - eval_time: 30m
        alertname: AfterwitAgentUnread
        exp_alerts:
          - exp_labels: {severity: warning, agent: shop}
            exp_annotations:
              summary: Most turns of shop cannot be read whole, so they go unexamined.
              runbook: docs/alerts.md#afterwitagentunread

  - name: an agent with no audit fires, but only while a model is set
    interval: 1m
    input_series:
      - {series: 'afterwit_agent_turns_total{agent="shop", which="all"}', values: 0+100x60}
      - {series: 'afterwit_agent_turns_total{agent="shop", which="audited"}', values: 7+0x60}
      - {series: 'afterwit_agent_turns_total{agent="good", which="all"}', values: 0+100x60}
      - {series: 'afterwit_agent_turns_total{agent="good", which="audited"}', values: 0+1x60}
      - {series: 'afterwit_auditing', values: 1+0x40 0+0x19}
    alert_rule_test:
      - {eval_time: 10m, alertname: AfterwitAgentUnaudited}
      - {eval_time: 60m, alertname: AfterwitAgentUnaudited}
      - eval_time: 35m
        alertname: AfterwitAgentUnaudited
        exp_alerts:
          - exp_labels: {severity: warning, agent: shop}
            exp_annotations:
              summary: No turn of shop has been audited for six hours.
              runbook: docs/alerts.md#afterwitagentunaudited

  - name: one error of a policy fires for a while
    interval: 1m
    input_series:
      - {series: 'afterwit_policy_turns_total{policy="refund", result="error"}', values: 0+0x20 1+0x30}
      - {series: 'afterwit_policy_turns_total{policy="good", result="error"}', values: 0+0x51}
    alert_rule_test:
      - {eval_time: 15m, alertname: AfterwitPolicyErrors}
      - {eval_time: 45m, alertname: AfterwitPolicyErrors}
      - eval_time: 25m
        alertname: AfterwitPolicyErrors
        exp_alerts:
          - exp_labels: {severity: warning, policy: refund}
            exp_annotations:
              summary: Policy refund fails to evaluate.
              runbook: docs/alerts.md#afterwitpolicyerrors

  - name: a policy that examines few of its turns fires
    interval: 1m
    input_series:
      - {series: 'afterwit_policy_turns_total{policy="refund", result="examined"}', values: 0+1x40}
      - {series: 'afterwit_policy_turns_total{policy="refund", result="no_history"}', values: 0+5x40}
      - {series: 'afterwit_policy_turns_total{policy="good", result="examined"}', values: 0+5x40}
      - {series: 'afterwit_policy_turns_total{policy="good", result="cut"}', values: 0+1x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: AfterwitPolicyBlind}
      - eval_time: 30m
        alertname: AfterwitPolicyBlind
        exp_alerts:
          - exp_labels: {severity: warning, policy: refund}
            exp_annotations:
              summary: Policy refund cannot examine most of its agent's turns.
              runbook: docs/alerts.md#afterwitpolicyblind

  - name: a policy file that stays broken fires
    interval: 1m
    input_series:
      - {series: 'afterwit_policy_file_broken', values: 0 1 0 1+0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: AfterwitPolicyFileBroken}
      - eval_time: 10m
        alertname: AfterwitPolicyFileBroken
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The policy file is broken, and no consumer can start with it.
              runbook: docs/alerts.md#afterwitpolicyfilebroken
