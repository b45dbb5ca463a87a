-- A verdict's reasons are typed values. Those that were stored only as sentences get their types here.
CREATE FUNCTION pg_temp.reason_of(failure text, verdict jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN failure = word || ' exceeded budget' AND verdict -> 'checks' ? word THEN jsonb_build_object(
            'kind', 'over_budget', 'metric', word,
            'measured', verdict -> 'checks' -> word -> 'measured', 'limit', verdict -> 'checks' -> word -> 'budget')
        WHEN failure = word || ' has a budget but was not measured' AND verdict -> 'checks' ? word
            THEN jsonb_build_object('kind', 'unmeasured', 'metric', word)
        WHEN failure ~ '^requires at least \d+ frames and [\d.]+ seconds$' THEN jsonb_build_object(
            'kind', 'too_short', 'frames', split_part(failure, ' ', 4)::numeric, 'seconds', split_part(failure, ' ', 7)::numeric)
        WHEN failure = 'unknown graphics preset' THEN '{"kind": "unknown_preset"}'
        WHEN on_display IS NOT NULL THEN jsonb_build_object('kind', 'uneven_display', 'metric', on_display, 'detail', failure)
        ELSE jsonb_build_object('detail', failure, 'kind', CASE
            WHEN verdict ->> 'outcome' = 'fail' OR failure ~ '^the game (froze:|showed no frame for)' THEN 'froze'
            WHEN failure ~ '^(required behaviour|the scene must have|the game ran preset|no visible soldiers)' THEN 'wrong_scene'
            WHEN verdict ->> 'outcome' = 'spoiled' THEN 'host'
            ELSE 'bad_evidence' END)
    END
    FROM split_part(failure, ' ', 1) word, LATERAL (SELECT CASE split_part(failure, ' on the display is ', 1)
        WHEN 'Interval p95' THEN 'interval_p95_ms'
        WHEN 'Interval p99' THEN 'interval_p99_ms'
        WHEN 'Longest interval' THEN 'interval_max_ms'
        WHEN 'Hitches per minute' THEN 'hitches_per_minute'
        WHEN 'Hitches in a row' THEN 'longest_cluster_frames'
    END) display (on_display)
$$;

ALTER TABLE verdicts DISABLE TRIGGER verdicts_are_append_only;
UPDATE verdicts SET verdict = verdict || jsonb_build_object('reasons', ARRAY(
    SELECT pg_temp.reason_of(failure, verdict)
    FROM jsonb_array_elements_text(verdict -> 'failures') WITH ORDINALITY AS listed (failure, place) ORDER BY place
)) WHERE outcome <> 'pass';
ALTER TABLE verdicts ENABLE TRIGGER verdicts_are_append_only;
DROP FUNCTION pg_temp.reason_of;
