# The Secrets that release 0.1.0 wrote for the demo's cluster, with the ignition server's `reason` and `message` added.
apiVersion: v1
kind: Secret
metadata:
  namespace: fleet-shop
  name: token-karpenter-87820051
  labels:
    app.kubernetes.io/managed-by: bulkhead
    hypershift.openshift.io/managed-by-karpenter: "true"
  annotations:
    hypershift.openshift.io/cluster: fleet/shop
    hypershift.openshift.io/ignition-config: "true"
    hypershift.openshift.io/last-token-generation-time: "2026-12-30T08:15:31.902Z"
    hypershift.openshift.io/node-pool-upgrade-type: Replace
    hypershift.openshift.io/nodePool: fleet/karpenter
type: Opaque
immutable: false
stringData:
  token: 3dada5b5-0054-448e-8019-9a079605f917
  release: REGISTRY/openshift/release:4.20.1
  pull-secret-hash: bdddf7fa
  additional-trust-bundle-hash: 811c9dc5
  reason: AsExpected
  message: rendered
  config: "H4sIAAAAAAAA/9VYW2+rOhZ+769A+3nSEkiqQ476EGgDpAndoQ0Xj86DbVxwYi4CQ0I0P35kSFJ2Z+8ze6R9RjORKiXLy99a61sX24UF9UhZ\
    0TybSSnECc0IzrN3Gtcl5DTPbvOCZFVC3/ktze+a8c2eZtFMeq4RYYQbnepNSjiMIIezG0nKYEoEVNaOijyqbqqCYCHfD3cIgSSl8Pg1j6qZ\
    NJHlG+livtf4mufslTCCeV5etDlOVhARVvUC6SccTnE+QjVlfESzmfTly83NaDS6gX9N0BXhoz0sC5JxUo44pBn/s/BLEtOKk9KnPHkTyue4\
    RhJ5fyeYzyQnfzoSXHNyjndP2pl0tXBbJXd1dkEh0VmpgawmM+kLL2vy5f+B1vXQwW9oZQO3/j1gmTMykw55uSflNSeKPIIFrUjZkHKUwKLM\
    j+01KT1Yj0/jjArMCwnNJZIv6q1yKwsmJanieQljctF5p4xcWRsJOE6uaew/VV6XmMykLiROjvyuYJBmv+MElhXhDzV/H/32O4IVuZ/8zW6f\
    mihw2pWyLBDVGMrCOEwXJzgvTiDYxKsgfobBPA59d4+pngBzE6/fcLva2YfVbl6vX387ralOcfpZrp9CRTuAVz1HqiPbpssiqlfoUBTY0Fuk\
    ejJ4/SHeHgRhjMzfYqw4DTa3MTJZDVv9hNP1t/qb/OEae5pHZCZNNPUqyRtSHkrKyUwSxXmVF5AnM+murso7lmPI7hDN7irC62KQO1rcVsl/\
    n2qcauPI3MbA9Cr78Uld00m7NiaH1e6pWZ9sIVds89jYlrNDqs5s81igtIqxutx90h+mbg/8w59R/fyraOQEllF+yP46JsNAL7zUa7HCGrTL\
    40hEqrAaPObx1tT2RjpmkbnYh4GbvMR5bJvHJEy9Cp/yZ9uYx7ZZTXA7TrA1v7dNPg7TLReYWPHaKPXaVSAKNJkadB6jdMHBWx5D1aPgdZxg\
    k51AsFRAYHNsLRti7Z9tQ69Df8ywqiehsr1iYpWdItPjRuYcgL++F3ihotWRuSiQ8L/3h9um0yB/nKB00+n0siT5wBcyOV754cd31TthqlVI\
    cRJkaCwy1w00FwecahOyyQVGDP1xAoQ/1pIBhZ0iazldpd4k9McHZG4bUT0oc3LoA3mlXO3xvgK99mW3qdd9k3V4yGQK8KcMq84GpxoFb2c+\
    jXkM0kWBLK8Fnpvj1DtBU6tEPtaHfq9t6HlkuQdX8eQuJ+d9tpk0WN3c24Z9dE52b8+YHO2hjqUnkRnf24amgGB5gr5Wn3nq/rCptdFjHju7\
    jfxhT+xzdtD0uvy9LtztdrG++gv9aRGZLEFPLkPmYrpVvB1Spnt8yuP1m3244ls6wylrwMJhInfAWt/bj0/ten6N6xT5zg4EzskzkxYETo6U\
    4/6Fzo89Rl8bL1TPw0Fd2YZ+QOpSvtakIX9TG9vvxtQP0x+sXewMa/Qar8htZGo7pBzu7YX7uD37L3KFVK8NFe/0kRe9BcFiDAJn4F8n32Fr\
    K+I/oc0wh2OGfK0lb4I74MDzGla8XRQsi8hij0iZyiBIBrnX28if6njsnUBgC8zD+vGpt2WBBlkeB9txE/nTbzhCvjZGmbsJAzd/ofPzRD02\
    obKoVoonh632iWfh3zRBvuhLp0EpKIDgrKs79wUErorUZflCdRlnHhN7sLUskHr221ycsHzebzlTrLoMvY5rpLhs5TstDNxC2Bb7olSrIjEH\
    rn3d2eh9/Yj7cPEdBO5upYhZ4bUo9WQQrJvvzaGVP/Db+JhJXT2mLDPih385BBX5Z6c34fhO3BXLjHBS3aUwo++k4lUnHAzx7iJz28KU/bpJ\
    DkTm0p495C8mIiJE5+r6cd51IDK1zLYcGZjaODL0fto9zsXErZCCY6y6e3GVEOehyML6Va+RKjKyfTZSl4F0MUaWe+rxtT141eVQ/dg/tI9T\
    T8YpY7idd/qRyTjwO7tiMtTAd2RRpVhkwXIL5HtNFGziUDkWwJ92a11XDNYumfze2mXfygcFovPxZ9xrFfxoPfBY5G9jJ1g/Gylouw7zp/sL\
    F4GyOMDAYTgDDHen4LJAn69pb7niPG56flRdFpPVttwdNo9N3yVXDt/DdLGDilcDMR38cROZ3vuwWo24oKHvlJ0P1lJMBBl42qdppDdYxKBM\
    Ymi5MjadHLa65XqbeKUChjNHrH2jJ2pg5Scs9I8yNMZiou+gKia5uNOAJPKP8uoSJ9ULlLkM0/lxba3FqVQhY36yrWWBlW1/GllXXZFXGada\
    hc1jgtJtLOJZZU6O1HkNgiRBgV6BC0e/sss+tdWofxfcnZ8Lt/g97m//bcVJGl36q87oR7MN2k/6x6AB/77NKP9jIHgkFS5pIZ4aDytxTZNg\
    FJWkqqT8XeIJ6V6ZvV/S/Kst9Y4NAHyY8eohI1y8dEZ5xmhGbjksY8IHWvN3TsofaA3deyVlQzEZevjWFuQhz0iV5ENEl6SQZh3u05Hyh5ZU\
    g1XxUH3lsOQP/8E9/mNjXjz87MV16L2dVRwy9scnekiktw9pzTgd1RUpP7NDMogYiT6VRv9e/NZaT87/7ut2Io/2oljYx/8Zup/zMq7Ty1kw\
    krK8SvnNPwEBwQDm6xEAAA=="
---
apiVersion: v1
kind: Secret
metadata:
  namespace: fleet-shop
  name: user-data-karpenter-87820051
  labels:
    app.kubernetes.io/managed-by: bulkhead
    hypershift.openshift.io/ami: ami-086
    hypershift.openshift.io/managed-by-karpenter: "true"
    hypershift.openshift.io/nodePool: shop-karpenter
  annotations:
    hypershift.openshift.io/cluster: fleet/shop
    hypershift.openshift.io/nodePool: fleet/karpenter
type: Opaque
immutable: false
stringData:
  disableTemplating: dHJ1ZQ==
  value: '{"ignition":{"config":{"merge":[{"httpHeaders":[{"name":"Authorization","value":"Bearer M2RhZGE1YjUtMDA1NC00NDhlLTgwMTktOWEwNzk2MDVmOTE3"},{"name":"NodePool","value":"fleet/karpenter"},{"name":"TargetConfigVersionHash","value":"87820051"}],"source":"https://ignition.shop.example/ignition"}]},"security":{"tls":{"certificateAuthorities":[{"source":"data:text/plain;base64,c3RhbmRzIGluIGZvciBhIGNlcnRpZmljYXRl"}]}},"version":"3.2.0"}}'
