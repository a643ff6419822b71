<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="2" errors="0" time="0.301">
  <testsuite name="nightly" tests="2" failures="2" errors="0" time="0.301" skipped="0">
    <testcase classname="nightly" name="training/batch_size=2" time="0.272">
      <failure type="missed threshold" message="trial 1: images_per_sec is 34505.4, and must be at least 1e+09"/>
      <system-out>Images/sec: 34505
95% interval: -
Runs: 1
Median step: 0.029 ms
Peak memory: 60.68 MiB
Status: missed threshold
</system-out>
    </testcase>
    <testcase classname="nightly" name="broken" time="0.029">
      <failure type="failed" message="trial 1: cannot list &#39;missing&#39;: No such file or directory. Check the path of --data_dir or the command, and its permissions"/>
      <system-out>Images/sec: -
95% interval: -
Runs: 0 of 1
Median step: -
Peak memory: -
Status: failed
</system-out>
    </testcase>
  </testsuite>
</testsuites>
