programs: [mvn, mvnw]
focus:
  - shows: '^\[ERROR\] Tests run: \d++, Failures: '
    run: >-
      export MAVEN_ARGS="${MAVEN_ARGS-} -Dsurefire.failIfNoSpecifiedTests=false
      -Dtest=$(tests 's/[[( ].*//; s/\.[^.]*$//; s/.*\.//' | joined ,)"
