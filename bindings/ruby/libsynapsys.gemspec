# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'libsynapsys'
  spec.version = '2.0.0'
  spec.summary = 'A Synapsys worker client, on the libsynapsys shared library'
  spec.authors = ['The libsynapsys project']
  spec.license = 'MIT'
  # `make dist` sets it, and puts the library beside the Ruby files.
  spec.platform = ENV.fetch('PREBUILT_PLATFORM', Gem::Platform::RUBY)
  spec.files = Dir['lib/**/*.{rb,so,debug}', 'sig/*.rbs', 'LICENSE', '*NOTICES.txt', base: __dir__]
  spec.required_ruby_version = '>= 3.1'
  spec.add_dependency 'ffi', '~> 1.15'
  spec.add_dependency 'logger', '~> 1.5'
  spec.metadata['rubygems_mfa_required'] = 'true'
end
