#!/bin/sh
# Usage: deb.sh TREE VERSION FOLDER
# Turns TREE, which `make install PREFIX=/usr` filled, into a package in FOLDER.
# Reads MAINTAINER and SOURCE_DATE_EPOCH.
set -eu
umask 022
export LC_ALL=C

templates=$PWD/config/debian
version=$2
architecture=$(dpkg --print-architecture)
package=$(realpath "$3")/locum_${version}_$architecture.deb
docs=usr/share/doc/locum
cd "$1"

strip --remove-section=.comment --remove-section=.note usr/bin/*
mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions
ln -sf copyright $docs/LICENSE # the README links to it
cp "$templates/copyright" $docs
printf 'locum (%s) unstable; urgency=medium\n\n  * Built from source.\n\n -- %s  %s\n' \
    "$version" "$MAINTAINER" "$(date -uRd "@$SOURCE_DATE_EPOCH")" >$docs/changelog
gzip -9n $docs/changelog usr/share/man/man1/*
for program in locum-broker locum-injector locum-init; do
    page=usr/share/man/man1/$program.1.gz
    [ -e $page ] || ln -s locum.1.gz $page
done

# dpkg-shlibdeps insists on these.
mkdir DEBIAN debian
touch debian/control
libraries=$(dpkg-shlibdeps -O "$PWD"/usr/bin/*)
rm -r debian

# From lengths, since blocks differ between file systems.
size=$(find usr -printf '%y %s\n' | awk '{ n += $1 == "f" ? int(($2 + 1023) / 1024) : 1 } END { print n }')
cat - "$templates/control" >DEBIAN/control <<CONTROL
Package: locum
Version: $version
Architecture: $architecture
Maintainer: $MAINTAINER
Installed-Size: $size
Depends: ${libraries#shlibs:Depends=}, ca-certificates
CONTROL
find usr -type f | sort | xargs md5sum >DEBIAN/md5sums
chmod -R u=rwX,go=rX,a-s .
install -m 755 "$templates/postinst" "$templates/prerm" "$templates/postrm" DEBIAN
find . -exec touch --no-dereference --date "@$SOURCE_DATE_EPOCH" {} +
dpkg-deb --root-owner-group -Zxz --build . "$package" >/dev/null
echo "$package"
