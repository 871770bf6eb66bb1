# The report's default survey. Copy this file as a pattern for your own.
version: 1
data: meps_2016_adults.csv.gz
name: the 2016 Medical Expenditure Panel Survey (MEPS)
about: >
  MEPS is run by the US Agency for Healthcare Research and Quality (AHRQ). This extract holds the
  adults of public-use file HC-192, and has the paper's own four Latino groups. Its mental-health
  outcomes are current screens, not the paper's lifetime diagnoses, and it has no substance disorder.
  The labels of the groups were not checked against AHRQ's codebook.
  AHRQ allows statistical reporting and analysis only, and forbids any attempt to identify a person.

age: age
sex: sex
weight: weight_person
strata: stratum
psu: psu
labels:
  us_born: {1: US born, 0: not US born}

by: [latino_group]
standard: us2000_census

# As in the paper, c is 10 for the broad outcome, 15 for depression and otherwise 20.
outcomes:
  serious_distress: {label: Serious distress, weight: weight_saq}
  moderate_distress: {label: Moderate distress, weight: weight_saq, c: 10}
  depression_screen: {label: Depression screen, weight: weight_saq, c: 15}
  fair_poor_mental: {label: Fair or poor mental health}
  poor_mental: {label: Poor mental health}
  cognitive_difficulty: {label: Cognitive difficulty}
  smoker: {label: Smoking, weight: weight_saq}
  hypertension: {label: Hypertension}
  arthritis: {label: Arthritis}
  diabetes: {label: Diabetes}
  asthma: {label: Asthma}
  stroke: {label: Stroke}
  heart_attack: {label: Heart attack}
  emphysema: {label: Emphysema}

# What the report's examples show.
outcome: depression_screen
group: Cuban
split: us_born
simulated: [hypertension, arthritis, depression_screen, poor_mental]
