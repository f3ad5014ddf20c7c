#!/bin/busybox sh
# The guest's first process. If it fails, the kernel panics and QEMU exits without results.
set -e
export PATH=/bin:/usr/bin HOME=/root
/bin/busybox mkdir -p /proc /sys /dev /tmp /out /disk /root
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tracefs tracefs /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
# The root is a tmpfs, and so serves as /tmp and /out. A mount there would hide the files put there.
mount -o remount,size=100% /
while read -r module; do
    insmod "/guest/modules/$module"
done </guest/modules/order
if [ -e /sys/block/vdb ]; then
    mount -t ext4 /dev/vdb /disk
fi
chmod 1777 /tmp /out /disk

# The host sends a line when the time is up.
{ read -r _ && tail -n 15 /guest/stdout /guest/stderr; echo 'end of output'; } </dev/console &

cd /out
status=0
setsid sh /guest/script </dev/null >>/guest/stdout 2>>/guest/stderr || status=$?
echo $status >/guest/status
cd /

if [ -e /guest/cut-power ] && [ $status = 0 ]; then
    # Stopped, no process gets to clean up.
    kill -STOP -1
    mount -t tmpfs empty /out
else
    kill -KILL -1 || true
fi
# The status goes last, so that it vouches for the rest.
tar -cf /dev/vda out guest/stdout guest/stderr guest/status
blockdev --flushbufs /dev/vda
# A reset syncs nothing, and QEMU exits on it.
echo b >/proc/sysrq-trigger
