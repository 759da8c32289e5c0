<?php
// Calls the client's methods as lines of input say, and prints each result.
require $argv[1];
$lock = new Redlock($argv[2], $argv[3], 3000);
while ($line = fgets(STDIN)) {
    $args = explode(' ', trim($line));
    $method = lcfirst(str_replace('_', '', ucwords(array_shift($args), '_')));
    try {
        echo json_encode($method === 'token' ? $lock->token : $lock->$method(...array_map('intval', $args))), "\n";
    } catch (RedlockError $e) {
        echo addcslashes($e->getMessage(), "\r\n"), "\n";
    }
}
