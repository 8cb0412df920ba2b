programs: [tsc, vue-tsc, tsgo]
version: tool --version
fixes:
  - fixer: lint
    finds: >-
      (?x) ^(?<file>[^\s(:][^(:\n]*+)[(:](?<line>\d++)[,:]\d++(?:\):|\ -)\ error\ TS\d++:
      .*?(?:Property|name|member\ named|but)\ '(?<old>\w++)'.*Did\ you\ mean\ (?:to\ write\ )?'(?<new>\w++)'\?
    run: sed -i "${line}s/\b$old\b/$new/" "$file"
    guess: takes the name that TypeScript suggests
