<?php

namespace App;

use Doctrine\DBAL\Connection;
use Doctrine\DBAL\DriverManager;
use Monolog\Handler\BufferHandler;
use Monolog\Handler\StreamHandler;
use Psr\Log\LoggerInterface;
use Symfony\Bridge\Monolog\Handler\ConsoleHandler;
use Symfony\Bridge\Monolog\Logger;
use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
use Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator;
use Symfony\Component\HttpKernel\Kernel as BaseKernel;

use function Symfony\Component\DependencyInjection\Loader\Configurator\inline_service;
use function Symfony\Component\DependencyInjection\Loader\Configurator\service;

/** Debian has neither MonologBundle nor DoctrineBundle, so this declares their services. */
final class Kernel extends BaseKernel
{
    use MicroKernelTrait;

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle()];
    }

    public function getProjectDir(): string
    {
        return dirname(__DIR__);
    }

    protected function configureContainer(ContainerConfigurator $container): void
    {
        $container->extension('framework', ['secret' => 'test', 'php_errors' => ['throw' => true]]);
        $services = $container->services()->defaults()->autoconfigure();
        $services->set('stderr', StreamHandler::class)->args(['php://stderr']);
        $services->set('buffer', BufferHandler::class)->args([service('stderr')]);
        $services->set('file', StreamHandler::class)->args(['%kernel.project_dir%/app.log']);
        $services->set('masked', StreamHandler::class)
            ->args(['%kernel.project_dir%/app.log', 'info'])
            ->call('setFormatter', [inline_service(MaskingFormatter::class)]);
        $services->set('console', ConsoleHandler::class);
        $handlers = array_map(fn (string $name) => service($name), explode(',', getenv('LOG_STACK')));
        $services->set('logger', Logger::class)->args(['app', $handlers]);
        $services->alias(LoggerInterface::class, 'logger');
        $services->set(Connection::class)
            ->factory([DriverManager::class, 'getConnection'])
            ->args([['url' => '%env(DATABASE_URL)%']]);
        $services->set(Import::class)->autowire()->public();
        $services->set(Command\WorkerCommand::class)->autowire();
    }
}
