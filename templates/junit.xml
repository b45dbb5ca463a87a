<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="pacegate" tests="{{ self.count(None) }}" failures="{{ self.count(Some("failure")) }}" errors="{{ self.count(Some("error")) }}">
{%- for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.cases.len() }}" failures="{{ suite.count("failure") }}" errors="{{ suite.count("error") }}" skipped="{{ suite.count("skipped") }}" time="{{ suite.seconds }}">
  {%- for case in suite.cases %}
    <testcase classname="{{ suite.name }}" name="{{ case.name }}">
      {%- if let Some(tag) = case.tag %}<{{ tag }} message="{{ case.message }}">{{ case.message }}</{{ tag }}>{% else %}<system-out>{{ case.message }}</system-out>{% endif -%}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>

