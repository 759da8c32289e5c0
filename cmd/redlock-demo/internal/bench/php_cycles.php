<?php
// Takes and releases new names, one at a time, and prints the nanoseconds of each cycle on a line.
// The arguments are the client's file, the seconds to go on for, and the socket or the nodes.
[, $client, $seconds] = $argv;
$addrs = array_slice($argv, 3);
require $client;

function throughServe(array $addrs, string $name): bool
{
    $lock = new Redlock($addrs[0], $name);
    return $lock->acquire() && $lock->release();
}

function byRecipe(array $addrs, string $name): bool
{
    $nodes = array_map(fn ($addr) => explode(':', $addr), $addrs);
    return with_lock($nodes, $name, 10_000, fn () => null);
}

$cycle = class_exists('Redlock') ? 'throughServe' : 'byRecipe';
$times = [];
$end = hrtime(true) + $seconds * 1e9;
do {
    $name = 'php:' . getmypid() . ':' . count($times);
    $start = hrtime(true);
    if (!$cycle($addrs, $name)) {
        throw new RuntimeException("did not get or keep the free lock $name");
    }
    $times[] = hrtime(true) - $start;
} while (hrtime(true) < $end);
echo implode("\n", $times), "\n";
