import java.net.URI;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.*;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;

/**
 * Lets a broker check the token of AWS_MSK_IAM, a presigned URL, by AWS's Signature Version 4. The secret of each key is
 * its id followed by "-secret", and the key's id is the user.
 */
public class IamTokenValidator implements AuthenticateCallbackHandler {
  record Token(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

  public void close() {}

  public void handle(Callback[] callbacks) {
    for (Callback callback : callbacks) {
      if (!(callback instanceof OAuthBearerValidatorCallback validation)) continue;
      try {
        String token = validation.tokenValue();
        validation.token(new Token(token, Set.of(), System.currentTimeMillis() + 900_000, signer(token), null));
      } catch (Exception refusal) {
        validation.error("invalid_token", null, null);
      }
    }
  }

  static String signer(String token) throws Exception {
    URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), StandardCharsets.UTF_8));
    Map<String, String> query = new TreeMap<>();
    for (String pair : url.getRawQuery().split("&")) query.put(pair.split("=")[0], pair.split("=")[1]);
    String signature = query.remove("X-Amz-Signature");
    query.remove("User-Agent");
    String[] credential = URLDecoder.decode(query.get("X-Amz-Credential"), StandardCharsets.UTF_8).split("/", 2);
    String signed = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
    String request = String.join("\n", "GET", "/", signed, "host:" + url.getHost(), "", "host", hash(""));
    byte[] key = ("AWS4" + credential[0] + "-secret").getBytes();
    for (String part : credential[1].split("/")) key = hmac(key, part);
    String text = String.join("\n", "AWS4-HMAC-SHA256", query.get("X-Amz-Date"), credential[1], hash(request));
    boolean isValid = HexFormat.of().formatHex(hmac(key, text)).equals(signature)
        && credential[1].endsWith("/eu-west-1/kafka-cluster/aws4_request")
        && query.get("Action").equals("kafka-cluster%3AConnect")
        && Integer.parseInt(query.get("X-Amz-Expires")) > 0;
    if (!isValid) throw new SecurityException();
    return credential[0];
  }

  static String hash(String text) throws Exception {
    return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes()));
  }

  static byte[] hmac(byte[] key, String text) throws Exception {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    return mac.doFinal(text.getBytes());
  }
}
