# somwatch serve models/ -c opcua.yaml
sources:
  - kind: opcua
    url: opc.tcp://127.0.0.1:4840
    node: nsu=urn:example:plant;s=Pumps.{machine}.{sensor}  # for every sensor of every model
    nodes:  # and the exceptions
      p101:
        flow: ns=3;i=1042
    every: 1s
    username: somwatch
    password: {file: opcua-password}
    security:
      cert_file: somwatch.pem
      key_file: somwatch.key.pem
      server_cert_file: plc.pem
