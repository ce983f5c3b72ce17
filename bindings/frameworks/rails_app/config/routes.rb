# frozen_string_literal: true

Rails.application.routes.draw do
  root to: lambda { |_|
    Rails.logger.info 'a request'
    [200, {}, ["#{Letter::EDITION} has #{Letter.count}"]]
  }
end
