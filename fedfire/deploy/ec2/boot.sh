# Makes Amazon Linux 2023 a member. It holds no secret, as anyone on the instance can read it.
# cloud-init runs it once; each `up` runs it again, which waits for that and finishes what failed.
set -euo pipefail
exec >>"$LOG" 2>&1 9>/run/fedfire-boot.lock
flock 9

patiently() { # A new role takes a while to reach S3, and a new instance's dnf is busy.
    for pause in 5 15 30 60; do
        "$@" && return
        sleep "$pause"
    done
    "$@"
}

unpack() {
    rm -rf "$2" && mkdir "$2" &&
        aws s3 cp --only-show-errors "$1" - | tar --extract --no-same-owner --directory "$2"
}

venv=/opt/fedfire unit=fedfire-$COMMAND.service
if [[ ! -e $venv/installed ]]; then
    patiently dnf install -y -q python3.11 python3.11-pip
    python3.11 -m venv $venv
    patiently unpack "$SOFTWARE" $venv/software
    cd $venv/software
    patiently $venv/bin/pip install -q --no-cache-dir -c constraints.txt -r requirements.txt
    $venv/bin/pip install -q --no-deps ./*.whl
    cp "$unit" /etc/systemd/system/
    touch $venv/installed
fi

if [[ ! -d $BUNDLE ]]; then
    home=$(dirname "$BUNDLE")
    getent passwd fedfire >/dev/null || useradd --system --home-dir "$home" --shell /sbin/nologin fedfire
    install -d -m 700 "$home"
    patiently unpack "$OWN_FILES" "$BUNDLE.partial"
    chown -R fedfire: "$home"
    mv "$BUNDLE.partial" "$BUNDLE"
fi

environment=/etc/fedfire/$COMMAND.env
if [[ ! -e $environment || $(<"$environment") != "$ENVIRONMENT" ]]; then
    mkdir -p /etc/fedfire
    echo "$ENVIRONMENT" >"$environment"
    systemctl stop "$unit"
fi
systemctl enable --now "$unit"
