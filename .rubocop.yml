AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
Layout/LineLength:
  Max: 100
Metrics/MethodLength:
  Max: 15
Metrics/ClassLength:
  Max: 130
Metrics/AbcSize:
  Max: 20
