# Totals the test cases in ctest's JUnit reports. To ctest a GoogleTest program is one test, which
# would hide its skipped cases, so they are read from its output. Any other test counts as one.

function count(outcome) {
  total[outcome]++
  by_report[FILENAME, outcome]++
}

function attribute(key,    rest) {
  rest = substr($0, index($0, " " key "=\"") + length(key) + 3)
  return substr(rest, 1, index(rest, "\"") - 1)
}

BEGIN { passed = 1; skipped = 2; failed = 3 }

/<testcase / {
  test = attribute("name")
  verdict = attribute("status") == "run" ? passed : failed
  split("", cases)
}

/<skipped message="SKIP_/ { verdict = skipped }

# Several ranks may report one case; the worst outcome stands.
match($0, /\[ +(OK|SKIPPED|FAILED) +\] [A-Za-z_][^ ,]*/) {
  split(substr($0, RSTART, RLENGTH), words, " ")
  outcome = words[2] == "OK" ? passed : words[2] == "SKIPPED" ? skipped : failed
  if (outcome > cases[words[4]]) cases[words[4]] = outcome
}

# pytest's list of outcomes.
match($0, /^(PASSED|SKIPPED|FAILED|ERROR) [^ ]*\.py::/) {
  cases[$0] = $1 == "PASSED" ? passed : $1 == "SKIPPED" ? skipped : failed
}

/<\/testcase>/ {
  worst = 0
  for (name in cases) {
    count(cases[name])
    if (cases[name] > worst) worst = cases[name]
  }
  # A crash or a time-out fails a program in which no case has failed.
  if (worst == 0 || (verdict == failed && worst != failed)) count(verdict)
  if (verdict == failed) failures[FILENAME] = failures[FILENAME] "  " test
}

END {
  print ""
  for (i = 1; i < ARGC; i++) {
    report = folder = ARGV[i]
    gsub(/^.*\/|\.xml$/, "", folder)
    printf "%-10s passed %5d   failed %3d   skipped %4d%s\n", folder, by_report[report, passed],
      by_report[report, failed], by_report[report, skipped], failures[report]
  }
  printf "%d passed, %d failed, %d skipped\n", total[passed], total[failed], total[skipped]
}
