#!/bin/sh
# The first step of every job. It makes a sandbox more like the machines of CI, where the user may install anything.
set -e
own=/tmp/.darn-ci
mkdir -p ~/.local/bin ~/.m2
[ ! -d .git ] || mkdir -p .git/hooks
printf '%s\n' "$HOME/go/bin" "$HOME/.local/bin" >>"$GITHUB_PATH"
printf '%s\n' PIP_BREAK_SYSTEM_PACKAGES=1 DEBIAN_FRONTEND=noninteractive "APT_CONFIG=$own/apt.conf" \
    COREPACK_ENABLE_DOWNLOAD_PROMPT=0 UV_NATIVE_TLS=true >>"$GITHUB_ENV"
# Mirrors drop npm's signatures, and an old corepack lacks today's keys. It still checks the hash in `packageManager`.
echo COREPACK_INTEGRITY_KEYS=0 >>"$GITHUB_ENV"
printf '%s\n' 'APT::Get::Assume-Yes "true";' 'Dpkg::Use-Pty "0";' >$own/apt.conf

# `git fetch` gets the branches that the checkout knows. CI's clone is shallow, which matters to a job that deepens it.
if [ -d .git ] && grep -qE 'git( -[^ ]+)* (fetc[h]|pul[l])' $own/job.json; then
    if [ ! -d .git/origin ] && git clone --quiet --bare --shared . .git/origin 2>/dev/null; then
        git -C .git/origin fetch --quiet .. '+refs/remotes/origin/*:refs/heads/*' '^refs/remotes/origin/HEAD'
        git config --replace-all remote.origin.url "$PWD/.git/origin"
        git config --replace-all remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
    fi
    ! grep -q -- '--unshallo[w]' $own/job.json || git rev-parse HEAD >>.git/shallow
fi

# An image's own tools are writable already.
if [ "$(id -u)" != 0 ]; then
    echo "npm_config_prefix=$HOME/.local" >>"$GITHUB_ENV"
    [ -w .. ] || sudo chown "$(id -u)" .. 2>/dev/null || :
    # It puts its programs beside itself.
    corepack=$(command -v corepack) && ln -sf "$corepack" ~/.local/bin/
    command -v python >/dev/null || ! python=$(command -v python3) || ln -s "$python" $own/bin/python
fi

# Maven heeds no variable for its proxy.
# shellcheck disable=SC2154
[ -z "${https_proxy-}" ] || [ -e ~/.m2/settings.xml ] || cat >~/.m2/settings.xml <<END
<settings><proxies><proxy><protocol>https</protocol><host>127.0.0.1</host><port>${https_proxy##*:}</port>
<nonProxyHosts>localhost|127.*</nonProxyHosts></proxy></proxies></settings>
END

# Each JDK brings its own list of authorities.
store=/etc/ssl/certs/java/cacerts
if [ -r $store ]; then
    if [ -n "${DARN_AUTHORITY-}" ] && [ -e pom.xml ] && command -v keytool >/dev/null; then
        cat $store >$own/cacerts
        store=$own/cacerts
        keytool -importcert -noprompt -alias darn -file "$DARN_AUTHORITY" -keystore $store -storepass changeit
    fi
    echo "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=$store" >>"$GITHUB_ENV"
fi
