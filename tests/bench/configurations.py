"""How the upstream and Locum's rivals are set up: templates for str.format."""

NGINX = """
{user}
daemon off;
worker_processes {workers};
worker_rlimit_nofile {files};
pid {name}.pid;
error_log {name}.err;
events {{ worker_connections {connections}; }}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    keepalive_requests 1000000000;
    keepalive_timeout 1h;
    ssl_protocols TLSv1.3;
    ssl_certificate {certificate};
    ssl_certificate_key {certificate};
    {http}
}}
"""

UPSTREAM = """
    access_log off;
    open_file_cache max=8;
    default_type application/json;
    ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    server {{
        listen 127.0.0.1:{port} ssl {http2};
        root files;
        if ($http_authorization != "Bearer {key}") {{ return 401; }}
    }}
"""

NGINX_PROXY = """
    access_log nginx.log;
    upstream api {{
        server 127.0.0.1:{upstream};
        keepalive 64; keepalive_requests 1000000000; keepalive_timeout 1h;
    }}
    server {{
        listen 127.0.0.1:{port} ssl reuseport {http2};
        location / {{
            proxy_pass https://api;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host {host};
            proxy_set_header Authorization "Bearer {key}";
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on;
            proxy_ssl_trusted_certificate {ca_file};
            proxy_ssl_server_name on;
            proxy_ssl_name {host};
            proxy_read_timeout 1h;
            proxy_buffer_size 16k;
            proxy_buffers 8 64k;
            proxy_max_temp_file_size 0;
        }}
    }}
"""

HAPROXY = """
global
    nbthread {workers}
    maxconn {clients}
    log stdout format raw local0
defaults
    mode http
    log global
    option httplog
    timeout connect 10s
    timeout client 1h
    timeout server 1h
listen api
    bind 127.0.0.1:{port} ssl crt {certificate} {alpn}
    http-request set-header Authorization "Bearer {key}"
    http-reuse always
    default-server ssl verify required ca-file {ca_file} verifyhost {host} sni str({host}) {alpn}
    server api 127.0.0.1:{upstream}
"""

MITMPROXY_ADDON = """
import socket

look_up = socket.getaddrinfo

def only_the_upstream(host, port, *rest, **options):
    return look_up("127.0.0.1", {upstream} if host == "{host}" else port, *rest, **options)

socket.getaddrinfo = only_the_upstream

def requestheaders(flow):
    flow.request.headers["Authorization"] = "Bearer {key}"
"""
