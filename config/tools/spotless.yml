programs: [mvn, mvnw, gradle, gradlew]
fixes:
  - fixer: format
    shows: 'spotless:apply|spotlessApply'
    # The options stay, and the goals go.
    run: |
      goal=spotless:apply
      case $darn_tool in *gradle*) goal=spotlessApply ;; esac
      for word; do
          shift
          case $last/$word in -[fspP]/* | -pl/* | --file/* | --settings/* | --projects/* | */-*) set -- "$@" "$word" ;; esac
          last=$word
      done
      tool "$@" $goal
