programs: [mocha]
focus:
  - shows: '^ ++\d++ failing$'
    run: add_to_node mocha "--grep=($(tests 's/.* > //' | any))\$"
