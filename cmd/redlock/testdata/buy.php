<?php
// A shop's checkout, which sells more than it has unless the lock excludes: it reads the stock, pauses and writes it.
require $_SERVER['CLIENT'];
chdir($_SERVER['SHOP']);

$lock = new Redlock($_SERVER['SOCKET'], 'stock:42', 3_600_000);
if (!$lock->acquire(waitMs: 50_000)) {
    exit('busy');
}
try {
    if (isset($_SERVER['HANG'])) {
        file_put_contents('worker', getmypid() . "\n");
        sleep(60);
    }
    $stock = (int) file_get_contents('stock');
    usleep(5_000);
    if ($stock > 0 && $lock->validMs() > 0) {
        file_put_contents('stock', $stock - 1 . "\n");
        echo 'bought';
    } else {
        echo 'sold out';
    }
} finally {
    $lock->release();
}
