format: jb-book
root: book/index
parts:
  - caption: The report
    numbered: 1
    chapters:
      - file: book/first-lesson
      - file: book/data
      - file: book/model
      - file: book/link-sensitivity
      - file: book/prior-choice
      - file: book/computation
      - file: book/simulation-coverage
      - file: book/pooled-model
      - file: book/prevalence-tables
      - file: book/against-the-paper
  - caption: Appendices
    chapters:
      - file: book/glossary
      - file: book/references
      - file: book/provenance
  # A report on your own survey leaves this part out.
  - caption: Manual
    chapters:
      - file: book/manual/your-survey
      - file: book/manual/parameters
      - file: book/manual/results
      - file: book/manual/report
      - file: book/manual/api
      - file: book/manual/limits
      - file: book/manual/performance
      - file: book/manual/code
