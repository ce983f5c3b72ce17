# frozen_string_literal: true

workers Integer(ENV.fetch('WEB_CONCURRENCY', 0))
preload_app! ENV.key?('PRELOAD')

require_relative 'puma/plugin/synapsys'
plugin :synapsys
